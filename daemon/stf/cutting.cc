#include "daemon/stf/cutting.h"

#include <algorithm>
#include <vector>

namespace stfd {
namespace {

size_t LongestChain(const Plan& plan) {
  size_t total = 0;
  for (const Plan::Segment& segment : plan.segments) {
    std::vector<size_t> depths(segment.topology.nodes(), 1);
    for (uint32_t node = 0; node < depths.size(); ++node) {
      for (const uint16_t from : segment.topology.Predecessors(node))
        depths[node] = std::max(depths[node], depths[from] + 1);
    }
    total += std::ranges::max(depths);
  }
  return total;
}

}  // namespace

bool IsCheapCut(const Plan& whole, const Plan& cut) {
  return 10 * LongestChain(cut) <= 11 * LongestChain(whole);
}

void PatchingHabit::Note(const Report& report, CachePolicy policy) {
  constexpr uint32_t kLaunchesToCut = 8;
  constexpr uint32_t kLaunchesToJoin = 64;
  // Beside longer nodes, patching counts for little.
  constexpr Duration kShortNode = std::chrono::microseconds(8);
  if (report.nodes < 2 * kCutSegmentNodes || pinned_) return;
  pinned_ = policy == CachePolicy::kPin;
  const bool patched_most = 2 * report.nodes_patched > report.nodes;
  const bool contrary =
      cuts() ? !patched_most : patched_most && report.running < report.nodes * kShortNode;
  contrary_ = contrary ? contrary_ + 1 : 0;
  if (pinned_ || contrary_ < (cuts() ? kLaunchesToJoin : kLaunchesToCut)) return;
  cuts_.store(!cuts(), std::memory_order_relaxed);
  contrary_ = 0;
}

}  // namespace stfd
