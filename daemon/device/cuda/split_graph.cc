#include "daemon/device/cuda/split_graph.h"

#include <algorithm>
#include <array>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/issuer.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/patching.h"

namespace stfd::cuda {
namespace {

bool IsLoop(const Node& node) { return std::holds_alternative<LoopNode>(node); }

// With one GPU opened twice, a graph of the second context that has a copy takes as long as one
// that switches contexts. So only the first device's copies and fills are trusted to stay.
bool StaysOn(Place device, const Node& node) {
  const auto* copy = std::get_if<CopyNode>(&node);
  if (device != 0 && (copy != nullptr || std::holds_alternative<FillNode>(node))) return false;
  if (copy == nullptr) return PlaceOf(node, device) == device;
  return std::ranges::all_of(std::array{copy->from.place, copy->to.place},
                             [&](Place end) { return end == device || end == kHost; });
}

// The loop at `first` and its body.
absl::StatusOr<std::unique_ptr<CudaExecutable>> InstantiateLoop(const Resources& resources,
                                                                Priority priority,
                                                                const NodeGraph& graph,
                                                                uint32_t first) {
  const auto& loop = std::get<LoopNode>(graph.nodes[first]);
  const uint32_t count = 1 + loop.body_nodes;
  Topology topology;
  topology.Append(graph.topology, first, first + count);
  return CudaExecutable::Create(
      resources, loop.device, priority,
      {topology, graph.nodes.subspan(first, count),
       graph.names.empty() ? graph.names : graph.names.subspan(first, count), graph.early_launch});
}

}  // namespace

bool SplitExecutable::IsNeeded(Place home, const NodeGraph& graph) {
  return std::ranges::any_of(graph.nodes, IsLoop) &&
         !std::ranges::all_of(graph.nodes, [&](const Node& node) { return StaysOn(home, node); });
}

absl::StatusOr<std::unique_ptr<Executable>> SplitExecutable::Create(const Resources& resources,
                                                                    Priority priority,
                                                                    const NodeGraph& graph) {
  auto result = std::make_unique<SplitExecutable>(priority);
  std::vector<Position>& positions = result->positions_;
  while (positions.size() < graph.nodes.size()) {
    const uint32_t index = positions.size();
    const auto outer = static_cast<uint16_t>(result->nodes_.size());
    for (const uint16_t from : graph.topology.Predecessors(index))
      result->topology_.AddEdgeFrom(positions[from].outer);
    result->topology_.AddNode();
    const Node& node = result->nodes_.emplace_back(graph.nodes[index]);
    if (!graph.names.empty()) result->names_.push_back(graph.names[index]);
    result->loops_.emplace_back();
    positions.push_back({outer});
    if (!IsLoop(node)) continue;
    ASSIGN_OR_RETURN(result->loops_.back(), InstantiateLoop(resources, priority, graph, index));
    for (uint32_t i = 1; i <= std::get<LoopNode>(node).body_nodes; ++i)
      positions.push_back({outer, static_cast<uint16_t>(i)});
  }
  return result;
}

bool SplitExecutable::Patch(uint32_t index, const Node& node) {
  const auto [outer, in_loop] = positions_[index];
  if (loops_[outer] != nullptr) return loops_[outer]->Patch(in_loop, node);
  if (FixedPartOf(node) != FixedPartOf(nodes_[outer])) return false;
  nodes_[outer] = node;
  return true;
}

absl::Status SplitExecutable::Launch(CUstream /*stream*/, Issuer& issuer) {
  return issuer.Issue({topology_, nodes_, names_}, loops_);
}

}  // namespace stfd::cuda
