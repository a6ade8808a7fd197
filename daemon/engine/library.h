#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/lru_map.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/device/device.h"
#include "daemon/engine/async.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/maintenance.h"
#include "daemon/stf/planner.h"

namespace stfd {

struct LoadedModule {
  Digest digest;
  uint64_t image_bytes = 0;
  std::unique_ptr<Module> module;
  // By symbol, and by plain C++ name. Null for a plain name that several kernels have.
  absl::flat_hash_map<std::string, const Kernel*> kernels;
};

// Whoever drops the last reference, on whatever thread, the module is unloaded by maintenance.
using ModuleRef = std::shared_ptr<const LoadedModule>;

// One client's modules by id.
using ModuleTable = absl::flat_hash_map<uint64_t, ModuleRef>;

// The modules and programs of the whole engine, each loaded once however many clients send it.
// Arguments outlive the coroutines.
class Library {
 public:
  Library(Device& device, EventLoop& loop, Maintenance& maintenance)
      : device_(device), loop_(loop), maintenance_(maintenance) {}

  Async<absl::StatusOr<ModuleRef>> LoadModule(const channel::Code& code);
  Async<absl::StatusOr<std::shared_ptr<Planner>>> LoadProgram(const channel::CompiledGraph& graph,
                                                              const ModuleTable& client_modules);

  size_t modules();
  void ForgetPrograms() { programs_ = Programs(kProgramBytes); }

 private:
  using Programs = LruMap<std::string, std::shared_ptr<Planner>>;
  static constexpr size_t kProgramBytes = 256 << 20;

  ModuleRef Find(const Digest& digest);
  // Only in a maintenance job.
  absl::StatusOr<ModuleRef> FindOrLoad(const Digest& digest, const std::string& image);

  Device& device_;
  EventLoop& loop_;
  Maintenance& maintenance_;

  std::mutex mutex_;
  absl::flat_hash_map<Digest, std::weak_ptr<const LoadedModule>> modules_;

  Programs programs_{kProgramBytes};  // Recent ones, which outlive their clients.
};

}  // namespace stfd
