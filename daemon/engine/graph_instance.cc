#include "daemon/engine/graph_instance.h"

#include <algorithm>
#include <numeric>

#include "daemon/base/errors.h"
#include "daemon/device/profiler.h"
#include "daemon/engine/drawing.h"

namespace stfd {

std::vector<Node> BoundGraph::MakeNodes(const Arenas& arenas, uint32_t first,
                                        uint32_t count) const {
  const NodeSource source = Source(arenas);
  std::vector<Node> nodes;
  nodes.reserve(count);
  for (const Step& step : std::span(plan().nodes).subspan(first, count))
    nodes.push_back(MakeNode(source, step));
  return nodes;
}

std::vector<std::string> BoundGraph::NamesOfNodes(uint32_t first, uint32_t count) const {
  std::vector<std::string> names;
  if (!ProfilerListens()) return names;
  for (const Step& step : std::span(plan().nodes).subspan(first, count))
    names.push_back(NameOfStep(*this, step));
  return names;
}

absl::Status GraphInstance::Build(Device& device, const BoundGraph& graph, Priority priority) {
  const Instant start = Clock::now();
  bound_ = {graph.planner, graph.layout, graph.scalars};
  nodes_.reserve(graph.plan().nodes.size());
  for (const Plan::Segment& segment : graph.plan().segments) {
    const uint32_t count = segment.topology.nodes();
    std::vector<Node> nodes = graph.MakeNodes(arenas_.arenas, segment.first_node, count);
    segments_.emplace_back();
    if (!segment.needs_values) {
      const std::vector<std::string> names = graph.NamesOfNodes(segment.first_node, count);
      ASSIGN_OR_RETURN(segments_.back(),
                       device.Instantiate({segment.topology, nodes, names,
                                           graph.program().optimizations.early_launch},
                                          priority));
    }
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

bool GraphInstance::HoldsCallsOf(const BoundGraph& graph) {
  if (IsBoundTo(graph)) return true;
  FindStaleNodes(graph);
  const NodeSource source = graph.Source(arenas_.arenas);
  return std::ranges::all_of(stale_, [&](uint32_t index) {
    const Step& step = source.plan.nodes[index];
    return step.form != Form::kLibrary || MakeNode(source, step) == nodes_[index];
  });
}

bool GraphInstance::Rebind(const BoundGraph& graph) {
  // A launch that failed halfway has left it bound to no one graph.
  if (state_ != State::kBound) return false;
  patched_ = 0;
  if (IsBoundTo(graph)) return true;
  FindStaleNodes(graph);
  next_stale_ = 0;
  state_ = State::kRebinding;
  return true;
}

bool GraphInstance::PatchSegments(const BoundGraph& graph, size_t end) {
  if (state_ != State::kRebinding) return state_ == State::kBound;
  const NodeSource source = graph.Source(arenas_.arenas);
  const std::vector<Plan::Segment>& segments = source.plan.segments;
  for (auto segment = segments.begin(); next_stale_ < stale_.size(); ++next_stale_) {
    const uint32_t index = stale_[next_stale_];
    if (end < segments.size() && index >= segments[end].first_node) return true;
    if (index >= segment->first_node + segment->topology.nodes())
      segment = std::ranges::upper_bound(segments, index, {}, &Plan::Segment::first_node) - 1;
    if (segment->needs_values) continue;
    Node node = MakeNode(source, source.plan.nodes[index]);
    if (node == nodes_[index]) continue;
    if (!segments_[segment - segments.begin()]->Patch(index - segment->first_node, node)) {
      state_ = State::kRefused;
      return false;
    }
    nodes_[index] = std::move(node);
    ++patched_;
  }
  bound_ = {graph.planner, graph.layout, graph.scalars};
  state_ = State::kBound;
  return true;
}

}  // namespace stfd
