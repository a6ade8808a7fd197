#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/cache/graph_cache.h"
#include "daemon/device/device.h"
#include "daemon/engine/prepared_graph.h"

namespace stfd {

// A program with all of its slots bound.
struct BoundGraph {
  std::shared_ptr<const Planner> planner;
  std::shared_ptr<const Layout> layout;
  Scalars scalars;

  const Plan& plan() const { return *layout->plan; }
  Node MakeNode(uint32_t index) const;
  std::vector<Node> MakeSegment(size_t segment) const;
};

// Issues the nodes straight on the queue. May block.
absl::Status IssueWithoutGraph(const BoundGraph& graph, Queue& queue);

// The executables of a Plan's segments, and the parameters that they hold now.
// One thread uses it at a time. Destroying it freezes the context.
class GraphInstance final : public CachedGraph {
 public:
  absl::Status Build(Device& device, const BoundGraph& graph);

  // Patches the nodes that differ, and counts them. `graph` has the same PlanKey. Empty if the
  // device refused, after which this instance is of no use.
  std::optional<uint32_t> Rebind(const BoundGraph& graph);

  absl::Status Launch(Queue& queue);

  Duration build_time() const { return build_time_; }

 private:
  void FindStaleNodes(const BoundGraph& graph);

  BoundGraph bound_;  // Keeps the kernels loaded for as long as the segments point to them.
  std::vector<Node> nodes_;
  std::vector<std::unique_ptr<Executable>> segments_;
  std::vector<uint32_t> stale_;
  Duration build_time_{};
};

}  // namespace stfd
