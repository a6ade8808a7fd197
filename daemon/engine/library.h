#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/lru_map.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/device/device.h"
#include "daemon/engine/async.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/held.h"
#include "daemon/engine/library_calls.h"
#include "daemon/engine/linker.h"
#include "daemon/engine/maintenance.h"
#include "daemon/stf/planner.h"

namespace stfd {

// Those of a client's modules that the graph uses, in the graph's order.
absl::StatusOr<HeldModules> FindModules(const channel::CompiledGraph& graph,
                                        const ModuleTable& table);

// The modules and programs of the whole engine, each loaded once however many clients send it.
// Arguments outlive the coroutines.
class Library {
 public:
  Library(Machine& machine, EventLoop& loop, Maintenance& maintenance, LibraryCalls& calls)
      : machine_(machine), loop_(loop), maintenance_(maintenance), calls_(calls) {}

  Async<absl::StatusOr<ModuleRef>> LoadModule(const channel::Code& code);
  // Those of our compiler.
  Async<absl::StatusOr<std::vector<ModuleRef>>> LoadModules(
      const google::protobuf::RepeatedPtrField<channel::Code>& codes, Maintenance::Urgency urgency);
  Async<absl::StatusOr<std::shared_ptr<Planner>>> LoadProgram(const channel::CompiledGraph& graph,
                                                              const HeldModules& client_modules);

  // Counts them among what the program takes while it is kept as a recent one.
  void NoteFusedModules(const std::shared_ptr<Planner>& planner,
                        std::span<const ModuleRef> modules);

  // It holds for programs that are loaded later.
  void Configure(const channel::Settings& settings);

  size_t modules();
  void ForgetPrograms() { programs_ = Programs(kProgramBytes); }

 private:
  using Programs = LruMap<std::string, std::shared_ptr<Planner>>;
  static constexpr size_t kProgramBytes = 256 << 20;

  ModuleRef Find(const Digest& digest);
  // Only in a maintenance job.
  absl::StatusOr<ModuleRef> FindOrLoad(const channel::Code& code, const std::string& image);

  Machine& machine_;
  EventLoop& loop_;
  Maintenance& maintenance_;
  LibraryCalls& calls_;
  Optimizations optimizations_;

  std::mutex mutex_;
  absl::flat_hash_map<Digest, std::weak_ptr<const LoadedModule>> modules_;

  Programs programs_{kProgramBytes};  // Recent ones, which outlive their clients.
};

}  // namespace stfd
