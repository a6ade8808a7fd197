#include "daemon/engine/launch_status.h"

#include <atomic>
#include <cstring>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/session_ended.h"
#include "daemon/ir/entries.h"

namespace stfd {
namespace {

static_assert(sizeof(LoopTally) == Plan::kRecordBytes && sizeof(Violation) == Plan::kRecordBytes);

template <typename T>
T& At(uint64_t address) {
  return *reinterpret_cast<T*>(address);
}

absl::Status Explain(const BoundGraph& graph, uint32_t task, const Violation& violation) {
  const Program& program = graph.program();
  const std::span<const uint32_t> arguments = program.ArgumentsOf(program.tasks[task]);
  // Only a wild write could have put anything else there.
  if (violation.argument >= arguments.size() ||
      program.slots[arguments[violation.argument]].rank <= violation.axis) {
    return Fail(ErrorKind::kOutOfBounds, "a task wrote outside its arrays");
  }
  const std::string argument = DescribeParameter(program.OperationOf(task), violation.argument);
  if (violation.kind == Violation::Kind::kNotPositiveDefinite) {
    return Fail(ErrorKind::kNotPositiveDefinite,
                "the matrix is not positive definite: its leading minor of order ", violation.index,
                " is not");
  }
  if (violation.kind == Violation::Kind::kBadOffset) {
    return Fail(ErrorKind::kOutOfBounds, "element ", violation.index, " of ", argument,
                " is below the one before it, or lies outside the values");
  }
  if (violation.kind == Violation::Kind::kBadColumn) {
    return Fail(ErrorKind::kOutOfBounds, "element ", violation.index, " of ", argument,
                " lies outside the vector");
  }
  if (violation.kind == Violation::Kind::kOtherRow) {
    return Fail(ErrorKind::kOutOfBounds, "a point of the split task used row ", violation.index,
                " of ", argument, ", which is written; point (i, ...) may use only row i");
  }
  const Geometry& geometry =
      graph.layout->frame.ViewOf(program, arguments[violation.argument]).geometry;
  return Fail(ErrorKind::kOutOfBounds, "index ", violation.index, " is outside axis ",
              violation.axis, " of ", argument, ", which has shape ", geometry.ShapeText());
}

}  // namespace

LaunchStatus::LaunchStatus(const Plan& plan, const Arenas& arenas)
    : address_(arenas[kHost].address) {
  std::memset(&At<std::byte>(address_), 0, plan.StatusBytes());
}

void LaunchStatus::Cancel() const { std::atomic_ref(At<uint64_t>(address_)).store(1); }

bool LaunchStatus::Cancelled() const { return std::atomic_ref(At<uint64_t>(address_)).load() != 0; }

LoopTally& LaunchStatus::TallyOf(uint32_t loop) const {
  return At<LoopTally>(address_ + Plan::TallyOffset(loop));
}

absl::Status LaunchStatus::Collect(const BoundGraph& graph, Report& report) const {
  const Plan& plan = graph.plan();
  report.loops.reserve(plan.loops.size());
  for (uint32_t index = 0; const Plan::Loop& loop : plan.loops) {
    const LoopTally& tally = TallyOf(index++);
    report.loops.push_back({loop.task, tally.rounds, tally.reached_bound != 0,
                            loop.driven || report.outcome == CacheOutcome::kBypassed});
  }
  for (size_t check = 0; check < plan.checks.size(); ++check) {
    const Violation& violation = At<Violation>(address_ + plan.ViolationOffset(check));
    if (violation.kind == Violation::Kind::kNone) continue;
    const uint32_t task = plan.checks[check].task;
    return Labelled(*graph.labels, InTask(task, Explain(graph, task, violation)));
  }
  return Cancelled() ? SessionEnded() : absl::OkStatus();
}

}  // namespace stfd
