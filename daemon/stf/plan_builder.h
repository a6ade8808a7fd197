// Collects steps in program order, and makes segments, loops, edges and a key of them.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "daemon/ir/plan.h"
#include "daemon/stf/aliases.h"
#include "daemon/stf/dependencies.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

class PlanBuilder {
 public:
  // A step, and the places of a copy's two ends.
  struct Item {
    Step step;
    Place from = step.place;
    Place to = step.place;
    uint32_t driver_nodes = 1;
  };

  // Both outlive it.
  PlanBuilder(const LinkedProgram& program, const Aliases& aliases,
              uint32_t segment_nodes = Topology::kMaxNodes);
  PlanBuilder(const PlanBuilder&) = delete;
  PlanBuilder& operator=(const PlanBuilder&) = delete;

  // Its operands, loops, checks and arenas are the caller's to fill in.
  Plan& plan() { return plan_; }
  const OverlapIndex& overlaps() const { return overlaps_; }
  uint32_t NewKey() { return next_key_++; }
  size_t steps() const { return steps_; }
  // Changes whenever keys may have stopped being pending.
  size_t segments_closed() const { return segments_closed_; }

  void Add(const Item& item, std::span<const Touch> touches);
  // After all before it, and before all after it.
  void AddNeedingValues(const Item& item);

  // What is added between these two is the body. It becomes a node on the step's place if that is
  // allowed and the body is small and stays there; otherwise the engine drives it.
  void OpenLoop();
  void CloseLoop(const Step& step, std::span<const Touch> touches, bool may_be_node);

  NodeSet Ancestors(std::span<const Touch> touches) const;
  // Whether a step that is added now may have to wait for one that touched the key.
  bool Pending(uint32_t key) const;
  // Whether a step with these ancestors is sure to come after all that touched the key.
  bool Follows(const NodeSet& ancestors, uint32_t key) const;

  // `device` runs it, unless no node is there.
  Plan Finish(Place device) &&;

 private:
  // A segment, or the head of a driven loop.
  struct Part {
    Plan::Stage stage;
    Topology topology;
    std::vector<Item> items;
    uint32_t places = 0;  // A bit for each that its nodes need.
    uint64_t driver_nodes = 0;
    bool needs_values = false;
  };

  // The whole graph, or a loop's body.
  struct Scope {
    DependencyFinder finder;
    std::vector<Part> closed;
    Part open;
  };

  Scope& scope() { return scopes_[depth_]; }
  void CloseSegment();
  void MakeRoom(size_t nodes, uint64_t driver_nodes);
  void AppendToKey(const Item& item, std::span<const uint16_t> predecessors,
                   std::vector<uint64_t>& words);
  void AppendSegment(Part& part, std::vector<uint64_t>& words);
  void IndexUsers();

  const LinkedProgram& program_;
  const OverlapIndex overlaps_;
  const uint32_t segment_nodes_;
  Plan plan_;
  std::deque<Scope> scopes_;  // Those past `depth_` are kept for their memory.
  size_t depth_ = 0;
  uint32_t next_key_;
  size_t steps_ = 0;
  size_t segments_closed_ = 0;
};

}  // namespace stfd
