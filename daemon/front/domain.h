#pragma once

#include <sys/types.h>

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
  using Client = Supervisor::Client;

  Domain(uid_t uid, Supervisor& supervisor, Compiler& compiler, const ModuleStore::Options& store,
         Programs::Rights rights)
      : uid_(uid), supervisor_(supervisor), programs_(compiler, store, rights) {}

  // As the supervisor's.
  void Open(uint64_t id, const v1::Hello& hello, const std::shared_ptr<Client>& client) {
    supervisor_.Open(id, uid_, hello, client);
  }
  void Send(const channel::ToEngine& request, std::vector<posix::UniqueFd> fds = {}) {
    supervisor_.Send(request, std::move(fds));
  }
  void Close(uint64_t id) { supervisor_.Close(id); }

  // For work that blocks, such as Programs::Compile.
  WorkerPool& workers() { return workers_; }
  Programs& programs() { return programs_; }

 private:
  const uid_t uid_;
  Supervisor& supervisor_;
  Programs programs_;
  WorkerPool workers_{16};
};

}  // namespace stfd
