#pragma once

#include <memory>
#include <mutex>

#include "daemon/base/digest.h"
#include "daemon/base/lru_map.h"
#include "daemon/base/rate_limiter.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/compile/code_store.h"
#include "daemon/front/program_archive.h"

namespace stfd {

// Validates and compiles one trust domain's graphs and modules, each once. Thread-safe; blocks.
class Programs {
 public:
  struct Rights {
    bool cuda = false;  // If not, this is the host back end.
    bool host_code = false;
  };

  Programs(Compiler& compiler, const ModuleStore::Options& store, uid_t user, Rights rights);

  // Replaces the GraphDef or the code in `request.original`, if it has one, by what the engine
  // needs.
  absl::Status Compile(channel::Request& request, CompileMeter& meter);

  channel::FusedCode Fuse(const channel::FusionOrder& order, CompileMeter& meter);

  // For the daemon's next start.
  void Keep(uint64_t program, bool pinned);
  void Unpin(std::optional<uint64_t> program) { archive_.Unpin(program); }
  std::vector<ProgramArchive::Entry> Kept() const { return archive_.List(); }
  // Compiles what the state folder lacks of it. It passes the same checks as a client's graph.
  void Warm(const ProgramArchive::Entry& entry);

 private:
  absl::Status CompileGraph(v1::Prepare& prepare, channel::CompiledGraph& compiled,
                            CompileMeter* meter);
  absl::Status CompileModule(v1::LoadModule& module, channel::Code& code, CompileMeter* meter);
  absl::Status CheckRights(const Program& program) const;

  RateLimiter log_ = RateLimiter::ForLog();
  CodeStore code_;
  ProgramArchive archive_;
  const uid_t user_;
  const Rights rights_;
  std::mutex mutex_;
  LruMap<Digest, std::shared_ptr<const channel::CompiledGraph>> graphs_{16 << 20};
};

}  // namespace stfd
