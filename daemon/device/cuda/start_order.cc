#include "daemon/device/cuda/start_order.h"

#include <algorithm>
#include <map>
#include <utility>

namespace stfd::cuda {

std::vector<StartOrder> LineUp(const Topology& topology,
                               absl::FunctionRef<bool(uint16_t)> may_line_up) {
  using Nodes = std::vector<uint16_t>;
  const auto count = static_cast<uint16_t>(topology.nodes());
  if (count <= kStartLines) return {};
  std::vector<Nodes> successors(count);
  std::vector<int> depths(count);
  for (uint16_t node = 0; node < count; ++node) {
    for (const uint16_t from : topology.Predecessors(node)) {
      successors[from].push_back(node);
      depths[node] = std::max(depths[node], depths[from] + 1);
    }
  }

  std::map<std::pair<Nodes, Nodes>, Nodes> groups;
  for (uint16_t node = 0; node < count; ++node) {
    if (!may_line_up(node)) continue;
    Nodes before;
    if (!successors[node].empty())
      before.assign(topology.Predecessors(node).begin(), topology.Predecessors(node).end());
    std::ranges::sort(before);
    groups[{std::move(before), std::move(successors[node])}].push_back(node);
  }

  std::vector<StartOrder> orders;
  for (auto& [neighbours, group] : groups) {
    // The shallower is likely to be ready sooner.
    std::ranges::stable_sort(group, {}, [&](uint16_t node) { return depths[node]; });
    for (size_t i = kStartLines; i < group.size(); ++i)
      orders.push_back({group[i - kStartLines], group[i]});
  }
  return orders;
}

}  // namespace stfd::cuda
