// Puts a Plan's stages on a queue, and does for it what no graph can.
#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "daemon/device/device.h"
#include "daemon/engine/graph_instance.h"
#include "daemon/engine/launch_status.h"

namespace stfd {

// Blocks if it drives a loop, reads a value or times nodes.
class PlanRunner {
 public:
  struct Setup {
    Machine& machine;
    Queue& queue;
    const BoundGraph& graph;
    const Arenas& arenas;
    // It may still have segments to patch. With none, the nodes are issued straight.
    GraphInstance* instance;
    const LaunchStatus* status;  // If the plan has one.
    std::span<Duration> times;   // By node. If not empty, the nodes run one by one and add to it.
  };

  explicit PlanRunner(const Setup& setup) : setup_(setup), plan_(setup.graph.plan()) {}

  absl::Status Run() { return RunStages(0, plan_.stages.size()); }

 private:
  absl::Status RunStages(uint32_t first, uint32_t end);
  absl::Status IssueWithValues(const Plan::Segment& segment);
  // Nodes of one body, counted from the segment's first.
  absl::Status Issue(const Plan::Segment& segment, uint32_t first, uint32_t end);
  absl::Status IssueRun(const Plan::Segment& segment, uint32_t first, std::span<const Node> nodes);
  absl::Status Drive(uint32_t loop, absl::FunctionRef<absl::Status()> run_body);
  // Waits for the queue first.
  absl::StatusOr<uint64_t> Read(const Operand& operand);

  const Setup setup_;
  const Plan& plan_;
  uint64_t rounds_started_ = 0;
};

}  // namespace stfd
