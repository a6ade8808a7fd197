#include "daemon/engine/plan_runner.h"

#include <cstring>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/engine/byte_access.h"
#include "daemon/engine/session_ended.h"

namespace stfd {

absl::Status PlanRunner::RunStages(uint32_t first, uint32_t end) {
  for (uint32_t at = first; at < end; at += 1 + plan_.stages[at].body) {
    const Plan::Stage& stage = plan_.stages[at];
    if (stage.is_loop) {
      RETURN_IF_ERROR(Drive(stage.index, [&] { return RunStages(at + 1, at + 1 + stage.body); }));
      continue;
    }
    const Plan::Segment& segment = plan_.segments[stage.index];
    if (segment.needs_values) {
      RETURN_IF_ERROR(IssueWithValues(segment));
    } else if (setup_.instance != nullptr &&
               setup_.instance->PatchSegments(setup_.graph, stage.index + 1)) {
      RETURN_IF_ERROR(setup_.queue.Launch(setup_.instance->executable(stage.index)));
    } else {
      RETURN_IF_ERROR(Issue(segment, 0, segment.topology.nodes()));
    }
  }
  return absl::OkStatus();
}

absl::Status PlanRunner::IssueWithValues(const Plan::Segment& segment) {
  const Step& step = plan_.nodes[segment.first_node];
  std::vector<uint64_t> values;
  for (uint32_t operand = step.first_operand;
       const Parameter& parameter : setup_.graph.program().OperationOf(step.task).parameters) {
    if (parameter.by_value) {
      ASSIGN_OR_RETURN(const uint64_t value, Read(plan_.operands[operand]));
      values.push_back(value);
    }
    if (parameter.access != Access::kNone) ++operand;
  }
  const Node node = MakeNode(setup_.graph.Source(setup_.arenas), step, values);
  return IssueRun(segment, 0, {&node, 1});
}

absl::Status PlanRunner::Issue(const Plan::Segment& segment, uint32_t first, uint32_t end) {
  const std::span<const Step> steps = std::span(plan_.nodes).subspan(segment.first_node);
  while (first < end) {
    uint32_t loop = first;
    while (loop < end && steps[loop].form != Form::kLoop) ++loop;
    if (loop > first) {
      RETURN_IF_ERROR(IssueRun(
          segment, first,
          setup_.graph.MakeNodes(setup_.arenas, segment.first_node + first, loop - first)));
    }
    if (loop == end) break;
    first = loop + 1 + plan_.loops[steps[loop].detail].body_nodes;
    RETURN_IF_ERROR(Drive(steps[loop].detail, [&] { return Issue(segment, loop + 1, first); }));
  }
  return absl::OkStatus();
}

absl::Status PlanRunner::IssueRun(const Plan::Segment& segment, uint32_t first,
                                  std::span<const Node> nodes) {
  const auto count = static_cast<uint32_t>(nodes.size());
  if (!setup_.times.empty()) {
    for (uint32_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(const Duration time, setup_.queue.Time(nodes[i]));
      setup_.times[segment.first_node + first + i] += time;
    }
    return absl::OkStatus();
  }
  const std::vector<std::string> names =
      setup_.graph.NamesOfNodes(segment.first_node + first, count);
  if (count == segment.topology.nodes())
    return setup_.queue.Issue({segment.topology, nodes, names});
  // The queue's order stands for the edges from earlier nodes.
  Topology part;
  part.Append(segment.topology, first, first + count);
  return setup_.queue.Issue({part, nodes, names});
}

absl::Status PlanRunner::Drive(uint32_t loop, absl::FunctionRef<absl::Status()> run_body) {
  const Plan::Loop& planned = plan_.loops[loop];
  const Program& program = setup_.graph.program();
  const int64_t max_rounds =
      setup_.graph.layout->frame.ValueOf(program, program.OperationOf(planned.task).sizes[0]);
  LoopTally& tally = setup_.status->TallyOf(loop);
  for (int64_t round = 0;; ++round) {
    if (setup_.status->Cancelled()) return SessionEnded();
    if (planned.condition) {
      ASSIGN_OR_RETURN(const uint64_t holds, Read(*planned.condition));
      if (holds == 0) break;
      if (round == max_rounds) tally.reached_bound = 1;
    }
    if (round == max_rounds) break;
    // So that the queue stays short, and a cancelled loop ends soon.
    constexpr uint64_t kRoundsAhead = 32;
    if (++rounds_started_ % kRoundsAhead == 0) RETURN_IF_ERROR(setup_.queue.Wait());
    RETURN_IF_ERROR(run_body());
    ++tally.rounds;
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> PlanRunner::Read(const Operand& operand) {
  RETURN_IF_ERROR(setup_.queue.Wait());
  const Location location = setup_.graph.Source(setup_.arenas).Locate(operand);
  uint64_t value = 0;
  RETURN_IF_ERROR(
      ReadBytes(setup_.machine, location,
                {reinterpret_cast<char*>(&value), InfoOf(operand.geometry.type).bytes}));
  return value;
}

}  // namespace stfd
