#include "daemon/stf/fusion/task_facts.h"

#include <algorithm>
#include <span>
#include <utility>

namespace stfd {
namespace {

constexpr uint32_t kNoLoop = ~0U;

Purity PurityOfOperation(const Operation& operation) {
  if (operation.kind == OpKind::kKernel || operation.IsLoop() || operation.Reports() ||
      PurityOf(operation.equal_source) == Purity::kUnknown) {
    return Purity::kUnknown;
  }
  return PurityOf(operation.source);
}

bool IsFusable(const LinkedProgram& program, uint32_t index) {
  const Operation& operation = program.OperationOf(index);
  if (program.tasks[index].tokens > 0 || operation.IsSplit() || operation.RunsOnHost())
    return false;
  if (operation.kind != OpKind::kCopy && operation.kind != OpKind::kFill)
    return operation.kind == OpKind::kMap;
  // Both keep every bit, and these change on their way through a variable.
  const DataType type = program.ParameterSlot(operation, 0).type;
  return type != DataType::kBool && type != DataType::kFloat16 && type != DataType::kBfloat16;
}

// By task, the outermost loop around it.
std::vector<uint32_t> OutermostLoops(const Program& program) {
  std::vector<uint32_t> loops(program.tasks.size(), kNoLoop);
  for (uint32_t index = 0; index < loops.size(); index += 1 + program.tasks[index].body)
    std::fill_n(loops.begin() + index + 1, program.tasks[index].body, index);
  return loops;
}

template <typename Visit>
void ForEachArrayOf(const Program& program, uint32_t task, Visit visit) {
  const std::vector<Parameter>& parameters = program.OperationOf(task).parameters;
  const std::span<const uint32_t> arguments = program.ArgumentsOf(program.tasks[task]);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (parameters[i].access != Access::kNone)
      visit(program.slots[arguments[i]], parameters[i].access);
  }
}

void Prune(const Program& program, std::span<const uint32_t> loops, TaskFacts& facts) {
  std::vector<bool> needed(program.data_slots.size());
  const auto note_reads = [&](uint32_t task) {
    ForEachArrayOf(program, task, [&](const Slot& slot, Access access) {
      if (Reads(access)) needed[slot.at] = true;
    });
  };
  uint32_t loop = kNoLoop;
  for (uint32_t index = program.tasks.size(); index-- > 0;) {
    // The next round comes after this one too.
    if (std::exchange(loop, loops[index]) != loops[index] && loop != kNoLoop) {
      for (uint32_t task = loop; task <= index; ++task) note_reads(task);
    }
    bool writes = false;
    bool matters = program.tasks[index].tokens > 0 ||
                   facts.purity[program.tasks[index].operation] == Purity::kUnknown;
    ForEachArrayOf(program, index, [&](const Slot& slot, Access access) {
      writes |= Writes(access);
      matters |= Writes(access) && (slot.storage == Storage::kBound || needed[slot.at]);
    });
    if (matters || !writes) {
      note_reads(index);
    } else {
      facts.pruned[index] = true;
      ++facts.pruned_tasks;
    }
  }
}

}  // namespace

TaskFacts TaskFacts::Of(const LinkedProgram& program) {
  // Each way of fusing a program is a copy of it.
  constexpr size_t kMaxItems = 1 << 20;
  if (program.tasks.size() + program.slots.size() + program.arguments.size() > kMaxItems) return {};

  const Optimizations& allowed = program.optimizations;
  TaskFacts facts;
  facts.purity.reserve(program.operations.size());
  for (const Operation& operation : program.operations) {
    facts.purity.push_back(PurityOfOperation(operation));
    facts.costly_calls.push_back(CostlyCallsIn(operation.source));
  }
  const std::vector<uint32_t> loops = OutermostLoops(program);
  facts.pruned.resize(program.tasks.size());
  if (allowed.pruning && !program.plain) Prune(program, loops, facts);

  facts.fusable.resize(program.tasks.size());
  facts.uses.resize(program.data_slots.size());
  bool has_neighbours = false;
  bool follows_fusable = false;
  for (uint32_t index = 0; index < program.tasks.size(); ++index) {
    if (facts.pruned[index]) continue;
    const bool fusable = (allowed.fusion || allowed.batching) &&
                         facts.purity[program.tasks[index].operation] != Purity::kUnknown &&
                         IsFusable(program, index);
    facts.fusable[index] = fusable;
    has_neighbours |= std::exchange(follows_fusable, fusable) && fusable;
    ForEachArrayOf(program, index, [&](const Slot& slot, Access /*access*/) {
      Uses& uses = facts.uses[slot.at];
      uses = {uses.count + 1, index, loops[index] != kNoLoop};
    });
  }
  return has_neighbours || facts.pruned_tasks > 0 ? facts : TaskFacts();
}

}  // namespace stfd
