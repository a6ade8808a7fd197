#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/cache/graph_cache.h"
#include "daemon/device/device.h"
#include "daemon/engine/arena_pool.h"
#include "daemon/engine/prepared_graph.h"
#include "daemon/stf/nodes.h"
#include "daemon/stf/planner.h"

namespace stfd {

// A program with all of its slots bound.
struct BoundGraph {
  std::shared_ptr<const Planner> planner;
  std::shared_ptr<const Layout> layout;
  Scalars scalars;
  std::shared_ptr<const v1::Labels> labels;

  const Plan& plan() const { return *layout->plan; }
  const LinkedProgram& program() const { return planner->program(); }
  // The one whose tasks the Plan's steps name. Slots and task numbers are the same in both.
  const LinkedProgram& planned() const {
    return layout->rewritten != nullptr ? layout->rewritten->program() : program();
  }
  NodeSource Source(const Arenas& arenas) const {
    return {planned(), plan(), layout->frame, *scalars, arenas};
  }
  std::vector<Node> MakeNodes(const Arenas& arenas, uint32_t first, uint32_t count) const;
  // Empty unless a profiler listens.
  std::vector<std::string> NamesOfNodes(uint32_t first, uint32_t count) const;
};

// The executables of a Plan's segments, their arenas, and the parameters that they hold now.
// One thread uses it at a time. Destroying it freezes the context.
class GraphInstance final : public CachedGraph {
 public:
  explicit GraphInstance(ArenaLease arenas) : arenas_(std::move(arenas)) {}

  absl::Status Build(Device& device, const BoundGraph& graph, Priority priority);

  // Rebinding patches the nodes that differ: one call of Rebind, and then of PatchSegments until it
  // has reached the last segment. `graph` has the same PlanKey. Each is false if the device has
  // refused a patch, now or before, after which this instance is of no use.
  bool Rebind(const BoundGraph& graph);
  bool PatchSegments(const BoundGraph& graph, size_t end);
  uint32_t patched() const { return patched_; }  // Since Rebind.
  // Whether Rebind would leave all library nodes as they are.
  bool HoldsCallsOf(const BoundGraph& graph);

  // A segment that needs values has none.
  Executable& executable(uint32_t segment) const { return *segments_[segment]; }
  ArenaLease& arenas() { return arenas_; }
  Duration build_time() const { return build_time_; }

 private:
  bool IsBoundTo(const BoundGraph& graph) const {
    return graph.layout == bound_.layout && graph.scalars == bound_.scalars;
  }
  void FindStaleNodes(const BoundGraph& graph);

  // Keeps the kernels loaded for as long as the segments point to them. It has no labels.
  BoundGraph bound_;
  ArenaLease arenas_;
  std::vector<Node> nodes_;
  std::vector<std::unique_ptr<Executable>> segments_;
  std::vector<uint32_t> stale_;
  size_t next_stale_ = 0;
  uint32_t patched_ = 0;
  enum class State : uint8_t { kBound, kRebinding, kRefused } state_ = State::kBound;
  Duration build_time_{};
};

}  // namespace stfd
