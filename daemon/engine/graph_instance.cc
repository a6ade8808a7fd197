#include "daemon/engine/graph_instance.h"

#include <algorithm>
#include <numeric>

#include "daemon/base/errors.h"
#include "daemon/stf/nodes.h"

namespace stfd {

Node BoundGraph::MakeNode(uint32_t index) const {
  return stfd::MakeNode(planner->program(), plan().nodes[index], layout->frame, *scalars);
}

std::vector<Node> BoundGraph::MakeSegment(size_t segment) const {
  std::vector<Node> nodes;
  nodes.reserve(plan().segments[segment].nodes());
  for (uint32_t i = 0; i < plan().segments[segment].nodes(); ++i) {
    nodes.push_back(MakeNode(segment * Topology::kMaxNodes + i));
  }
  return nodes;
}

absl::Status IssueWithoutGraph(const BoundGraph& graph, Queue& queue) {
  for (size_t segment = 0; segment < graph.plan().segments.size(); ++segment) {
    RETURN_IF_ERROR(queue.Issue(graph.plan().segments[segment], graph.MakeSegment(segment)));
  }
  return absl::OkStatus();
}

absl::Status GraphInstance::Build(Device& device, const BoundGraph& graph) {
  const Instant start = Clock::now();
  bound_ = graph;
  nodes_.reserve(graph.plan().nodes.size());
  for (const Topology& topology : graph.plan().segments) {
    std::vector<Node> nodes = graph.MakeSegment(segments_.size());
    ASSIGN_OR_RETURN(auto executable, device.Instantiate(topology, nodes));
    segments_.push_back(std::move(executable));
    std::ranges::move(nodes, std::back_inserter(nodes_));
  }
  build_time_ = Clock::now() - start;
  return absl::OkStatus();
}

void GraphInstance::FindStaleNodes(const BoundGraph& graph) {
  const Plan& plan = graph.plan();
  if (&plan != &bound_.plan()) {
    stale_.resize(nodes_.size());
    return std::iota(stale_.begin(), stale_.end(), 0);
  }
  stale_.clear();
  const auto compare = [&](const auto& before, const auto& now,
                           const std::vector<uint32_t>& slots) {
    if (&before == &now) return;
    for (size_t at = 0; at < now.size(); ++at) {
      if (before[at] == now[at]) continue;
      const std::span<const uint32_t> users = plan.UsersOf(slots[at]);
      stale_.insert(stale_.end(), users.begin(), users.end());
    }
  };
  const Program& program = graph.planner->program();
  compare(*bound_.scalars, *graph.scalars, program.scalar_slots);
  compare(bound_.layout->frame.views, graph.layout->frame.views, program.data_slots);
  compare(bound_.layout->frame.sizes, graph.layout->frame.sizes, program.size_slots);
  std::ranges::sort(stale_);
  stale_.erase(std::ranges::unique(stale_).begin(), stale_.end());
}

std::optional<uint32_t> GraphInstance::Rebind(const BoundGraph& graph) {
  FindStaleNodes(graph);
  uint32_t patched = 0;
  for (const uint32_t index : stale_) {
    Node node = graph.MakeNode(index);
    if (node == nodes_[index]) continue;
    if (!segments_[index / Topology::kMaxNodes]->Patch(index % Topology::kMaxNodes, node))
      return std::nullopt;
    nodes_[index] = std::move(node);
    ++patched;
  }
  bound_ = graph;
  return patched;
}

absl::Status GraphInstance::Launch(Queue& queue) {
  for (const std::unique_ptr<Executable>& segment : segments_)
    RETURN_IF_ERROR(queue.Launch(*segment));
  return absl::OkStatus();
}

}  // namespace stfd
