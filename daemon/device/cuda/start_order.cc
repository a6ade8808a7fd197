#include "daemon/device/cuda/start_order.h"

#include <algorithm>

namespace stfd::cuda {

std::vector<StartOrder> LineUp(const Topology& topology,
                               absl::FunctionRef<bool(uint16_t)> may_line_up) {
  // Between nodes of about equal depth, a long task before the first would hold back the second.
  constexpr int kSafeLead = 4;
  const auto count = static_cast<uint16_t>(topology.nodes());
  std::vector<int> successors(count);
  std::vector<int> depths(count);
  for (uint16_t node = 0; node < count; ++node) {
    for (const uint16_t from : topology.Predecessors(node)) {
      ++successors[from];
      depths[node] = std::max(depths[node], depths[from] + 1);
    }
  }

  // One that only continues a chain is no branch of its own.
  const auto is_shared = [&](uint16_t from) { return successors[from] > 1; };
  std::vector<uint16_t> ends;
  for (uint16_t node = 0; node < count; ++node) {
    if (successors[node] == 0 && may_line_up(node) &&
        std::ranges::all_of(topology.Predecessors(node), is_shared)) {
      ends.push_back(node);
    }
  }
  std::ranges::stable_sort(ends, {}, [&](uint16_t node) { return depths[node]; });

  std::vector<StartOrder> orders;
  for (size_t i = kStartLines; i < ends.size(); ++i) {
    const StartOrder order{ends[i - kStartLines], ends[i]};
    if (depths[order.second] - depths[order.first] >= kSafeLead ||
        std::ranges::equal(topology.Predecessors(order.first),
                           topology.Predecessors(order.second))) {
      orders.push_back(order);
    }
  }
  return orders;
}

}  // namespace stfd::cuda
