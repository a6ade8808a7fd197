#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/async.h"
#include "daemon/engine/client.h"
#include "daemon/engine/fuser.h"
#include "daemon/engine/launcher.h"
#include "daemon/engine/library_calls.h"
#include "daemon/engine/probation.h"

namespace stfd {

// Finds or makes the Layout of a launch. Arguments outlive the coroutines.
class Arranger {
 public:
  Arranger(Machine& machine, EventLoop& loop, LibraryCalls& calls, Fuser& fuser,
           const Launcher& launcher, const Probation& probation)
      : machine_(machine),
        loop_(loop),
        calls_(calls),
        fuser_(fuser),
        launcher_(launcher),
        probation_(probation) {}

  void Configure(const channel::Settings& settings);

  // Gives the command its graph. `bindings` are those of data and sizes.
  Async<absl::Status> Arrange(Command& command, PreparedGraph& graph, Scalars scalars,
                              const std::vector<Binding>& bindings);

 private:
  // Also sees to the fused kernels that the Layout lacks.
  Async<absl::StatusOr<std::shared_ptr<const Layout>>> ResolveAndFuse(
      const Command& command, const PreparedGraph& graph, const std::vector<Binding>& bindings);
  Async<absl::StatusOr<std::shared_ptr<const Layout>>> Resolve(
      const Client& client, const PreparedGraph& graph, const std::vector<Binding>& bindings);

  Machine& machine_;
  EventLoop& loop_;
  LibraryCalls& calls_;
  Fuser& fuser_;
  const Launcher& launcher_;
  const Probation& probation_;
  Fleet fleet_;
};

}  // namespace stfd
