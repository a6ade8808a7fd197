#include "daemon/device/footprint.h"

#include <algorithm>

namespace stfd {

Branches FindBranches(const Topology& topology) {
  Branches branches{.of_node = std::vector<uint16_t>(topology.nodes())};
  std::vector<bool> continued(topology.nodes());
  for (uint32_t node = 0; node < topology.nodes(); ++node) {
    // The oldest free predecessor, which keeps the columns of a stencil straight.
    uint32_t chosen = node;
    for (const uint32_t from : topology.Predecessors(node)) {
      if (!continued[from]) chosen = std::min(chosen, from);
    }
    if (chosen == node) {
      branches.of_node[node] = static_cast<uint16_t>(branches.count++);
    } else {
      continued[chosen] = true;
      branches.of_node[node] = branches.of_node[chosen];
    }
  }
  return branches;
}

// Fitted to measurements; docs/cache.md compares them. A branch costs as much as twelve nodes.
uint64_t EstimateFootprint(const Plan& plan) {
  constexpr uint64_t kPerPlan = 1 << 10;
  constexpr uint64_t kPerBranch = 129 << 10;
  constexpr uint64_t kPerNode = 10'700;
  constexpr uint64_t kPerArgumentByte = 6;
  // An edge between branches also needs device memory, up to a bound for each branch.
  constexpr uint64_t kPerCrossing = 1500;
  constexpr uint64_t kPerCrossingOnDevice = 9 << 10;
  constexpr uint64_t kMaxCrossingsPerBranch = 32;

  uint64_t bytes = kPerPlan + kPerArgumentByte * plan.argument_bytes;
  for (const Plan::Segment& part : plan.segments) {
    const Topology& segment = part.topology;
    const uint64_t branches = FindBranches(segment).count;
    const uint64_t crossings = segment.edges() - (segment.nodes() - branches);
    const uint64_t max_on_device = kMaxCrossingsPerBranch * (std::max<uint64_t>(branches, 2) - 2);
    bytes += kPerBranch * branches + kPerNode * segment.nodes() + kPerCrossing * crossings +
             kPerCrossingOnDevice * std::min(crossings, max_on_device);
  }
  return bytes;
}

}  // namespace stfd
