#include "daemon/device/footprint.h"

#include <algorithm>
#include <vector>

namespace stfd {
namespace {

// How many paths cover the graph, as a scheduler with unlimited streams would lay them.
uint64_t CountBranches(const Topology& topology) {
  uint64_t count = 0;
  std::vector<bool> continued(topology.nodes());
  for (uint32_t node = 0; node < topology.nodes(); ++node) {
    // The oldest free predecessor, which keeps the columns of a stencil straight.
    uint32_t chosen = node;
    for (const uint32_t from : topology.Predecessors(node)) {
      if (!continued[from]) chosen = std::min(chosen, from);
    }
    if (chosen == node) {
      ++count;
    } else {
      continued[chosen] = true;
    }
  }
  return count;
}

bool IsGated(const Step& step) {
  return IsKernel(step.form) && step.form != Form::kUserKernel && step.form != Form::kPassKernel;
}

}  // namespace

// Fitted to measurements; docs/cache.md compares them. A branch costs as much as twelve nodes.
uint64_t EstimateFootprint(const Plan& plan) {
  constexpr uint64_t kPerPlan = 1 << 10;
  constexpr uint64_t kPerBranch = 129 << 10;
  constexpr uint64_t kPerNode = 10'700;
  constexpr uint64_t kPerArgumentByte = 6;
  constexpr uint64_t kStridedCopyArgumentBytes = 184;
  constexpr uint64_t kLibraryArgumentBytes = 512;  // A guess at the mean of its kernels.
  // An edge between branches also needs device memory, up to a bound for each branch.
  constexpr uint64_t kPerCrossing = 1500;
  constexpr uint64_t kPerCrossingOnDevice = 9 << 10;
  constexpr uint64_t kMaxCrossingsPerBranch = 32;

  uint64_t bytes = kPerPlan + kPerArgumentByte * plan.argument_bytes;
  for (const Step& step : plan.nodes) {
    if (step.form == Form::kStridedCopy) bytes += kPerArgumentByte * kStridedCopyArgumentBytes;
    // A second node waits for a host task.
    if (IsKernel(step.form) && step.place == kHost) bytes += kPerNode;
    if (step.form == Form::kLibrary) {
      const uint64_t nodes = plan.calls[step.detail].driver_nodes;
      bytes += (nodes - 1) * kPerNode + nodes * kPerArgumentByte * kLibraryArgumentBytes;
    }
    // Two kernels control a loop. Its body is a branch of its own, even with no other node.
    if (step.form == Form::kLoop) {
      const std::span body(&step + 1, plan.loops[step.detail].body_nodes);
      bytes += 2 * kPerNode + (body.empty() ? kPerBranch : 0);
      if (!body.empty() && body.size() <= kMaxUnrolledNodes && std::ranges::all_of(body, IsGated)) {
        bytes += (kUnrolledRounds - 1) * (body.size() + 1) * kPerNode;
      }
    }
  }
  for (const Plan::Segment& part : plan.segments) {
    const Topology& segment = part.topology;
    const uint64_t branches = CountBranches(segment);
    const uint64_t crossings = segment.edges() - (segment.nodes() - branches);
    const uint64_t max_on_device = kMaxCrossingsPerBranch * (std::max<uint64_t>(branches, 2) - 2);
    bytes += kPerBranch * branches + kPerNode * segment.nodes() + kPerCrossing * crossings +
             kPerCrossingOnDevice * std::min(crossings, max_on_device);
  }
  return bytes;
}

}  // namespace stfd
