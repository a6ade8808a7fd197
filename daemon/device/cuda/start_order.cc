#include "daemon/device/cuda/start_order.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <utility>

namespace stfd::cuda {
namespace {

// Kernels with the same code and grid are of one kind. Any other node is of its own.
using Kinds = std::bitset<Topology::kMaxNodes>;

// By node: the kinds of all that it waits for.
std::vector<Kinds> KindsAwaited(const NodeGraph& graph) {
  std::map<std::pair<const Kernel*, std::array<uint32_t, 3>>, size_t> first_of_kind;
  std::vector<size_t> kinds(graph.nodes.size());
  std::vector<Kinds> awaited(graph.nodes.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    kinds[node] = node;
    if (const auto* call = std::get_if<KernelNode>(&graph.nodes[node]))
      kinds[node] = first_of_kind.try_emplace({call->kernel, call->shape.grid}, node).first->second;
    for (const uint16_t from : graph.topology.Predecessors(node))
      (awaited[node] |= awaited[from]).set(kinds[from]);
  }
  return awaited;
}

}  // namespace

std::vector<StartOrder> LineUp(const NodeGraph& graph,
                               absl::FunctionRef<bool(uint16_t)> may_line_up) {
  const Topology& topology = graph.topology;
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
  if (ends.size() <= kStartLines || count > Topology::kMaxNodes) return {};
  std::ranges::stable_sort(ends, {}, [&](uint16_t node) { return depths[node]; });

  // Otherwise a long task before the first would hold back the second. Depth stands for time only
  // roughly, and only among tasks that are alike.
  constexpr int kSafeLead = 4;
  const std::vector<Kinds> awaited = KindsAwaited(graph);
  const auto is_ready_sooner = [&](uint16_t first, uint16_t second) {
    return std::ranges::equal(topology.Predecessors(first), topology.Predecessors(second)) ||
           (depths[second] - depths[first] >= kSafeLead &&
            (awaited[first] & ~awaited[second]).none());
  };
  std::vector<StartOrder> orders;
  for (size_t i = kStartLines; i < ends.size(); ++i) {
    if (is_ready_sooner(ends[i - kStartLines], ends[i]))
      orders.push_back({ends[i - kStartLines], ends[i]});
  }
  return orders;
}

}  // namespace stfd::cuda
