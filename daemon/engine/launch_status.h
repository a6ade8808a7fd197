#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "daemon/engine/graph_instance.h"
#include "daemon/ir/node.h"
#include "daemon/ir/report.h"

namespace stfd {

// The pinned words through which one launch's loops and checks talk to the engine. See
// Plan::StatusBytes.
class LaunchStatus {
 public:
  // Zeroes them.
  LaunchStatus(const Plan& plan, const Arenas& arenas);

  // From any thread. Loops end soon after.
  void Cancel() const;
  bool Cancelled() const;
  LoopTally& TallyOf(uint32_t loop) const;

  // Once the launch has ended: reports its loops, and says whether it went wrong.
  absl::Status Collect(const BoundGraph& graph, Report& report) const;

 private:
  uint64_t address_;
};

}  // namespace stfd
