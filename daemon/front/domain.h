#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "daemon/base/worker_pool.h"
#include "daemon/front/programs.h"
#include "daemon/front/supervisor.h"

namespace stfd {

// A trust domain as one of its users works in it. The engine and the code on disk are the whole
// domain's. The programs are the user's own, because each has passed a check of that user's rights.
// Thread-safe.
class Domain {
 public:
  Domain(Supervisor& supervisor, Compiler& compiler, const ModuleStore::Options& store, uid_t user,
         Programs::Rights rights)
      : supervisor_(supervisor), programs_(compiler, store, user, rights) {}

  // As the roster's.
  absl::Status Open(uint64_t id, const channel::OpenClient& terms,
                    const std::shared_ptr<EngineClient>& client) {
    return supervisor_.Open(id, terms, client);
  }
  void Send(channel::ToEngine& request, std::vector<posix::UniqueFd> fds = {}) {
    supervisor_.roster().Send(request, std::move(fds));
  }
  void Close(uint64_t id) { supervisor_.roster().Close(id); }

  // On a thread of its own, so that a slow disk holds up no client.
  void Keep(uint64_t program, bool pinned) {
    keeper_.Post([=, this] { programs_.Keep(program, pinned); });
  }

  void Unpin(std::optional<uint64_t> program) {
    keeper_.Post([=, this] { programs_.Unpin(program); });
  }

  // In the background, one order at a time.
  void Fuse(channel::FusionOrder order, std::unique_ptr<CompileMeter> meter) {
    fuser_.Post([this, order = std::move(order), meter = std::move(meter)] {
      channel::ToEngine message;
      *message.mutable_fused_code() = programs_.Fuse(order, *meter);
      supervisor_.Tell(message);
    });
  }

  // For work that blocks, such as Programs::Compile.
  void Post(absl::AnyInvocable<void()> job) {
    ++jobs_;
    workers_.Post([this, job = std::move(job)]() mutable {
      job();
      last_job_ = Clock::now();
      --jobs_;
    });
  }
  // When it last had such work.
  Instant LastBusy() const { return jobs_ > 0 ? Clock::now() : last_job_.load(); }

  Programs& programs() { return programs_; }

 private:
  Supervisor& supervisor_;
  Programs programs_;
  std::atomic<uint32_t> jobs_ = 0;
  std::atomic<Instant> last_job_;
  WorkerPool workers_{16};
  WorkerPool keeper_{1};
  WorkerPool fuser_{1};
};

}  // namespace stfd
