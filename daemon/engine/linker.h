// Ties a graph's operations to the engine's devices and loaded kernels.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/device/device.h"
#include "daemon/stf/planner.h"

namespace stfd {

struct LoadedModule {
  struct Copy {
    std::unique_ptr<Module> module;
    // By symbol, name expression and plain C++ name. Null for a plain name that several kernels
    // have.
    absl::flat_hash_map<std::string, const Kernel*> kernels;
    std::vector<const Kernel*> passes;  // Of an algorithm's module, by kPassEntries.
  };

  void Add(std::unique_ptr<Module> module, const channel::Code& code);

  Digest digest;
  uint64_t image_bytes = 0;
  std::vector<Copy> copies;  // One per device, or one on the host.
};

// Whoever drops the last reference, on whatever thread, the module is unloaded by maintenance.
using ModuleRef = std::shared_ptr<const LoadedModule>;

// `modules` has the graph's generated modules in their order, and then the client's.
absl::StatusOr<std::shared_ptr<Planner>> Link(const Machine& machine,
                                              const channel::CompiledGraph& graph,
                                              const std::vector<ModuleRef>& modules,
                                              const Optimizations& optimizations);

std::shared_ptr<const FusedKernels::Loaded> LinkFused(const ModuleRef& module);

}  // namespace stfd
