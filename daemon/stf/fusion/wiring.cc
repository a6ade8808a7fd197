#include "daemon/stf/fusion/wiring.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "daemon/ops/source.h"

namespace stfd {

Wiring::Wiring(const FusionInput& input, const Chain& chain) : input_(input), chain_(chain) {
  const Program& program = input.program;
  absl::flat_hash_map<uint32_t, uint32_t> by_elements;
  for (const uint32_t task : chain.tasks) {
    const Slot& lead = input.LeadOf(task);
    const std::span<const uint32_t> slots = program.ArgumentsOf(program.tasks[task]);
    const auto first_of_task = static_cast<uint32_t>(values_.size());
    for (size_t i = 0; const Parameter& parameter : program.OperationOf(task).parameters) {
      const uint32_t slot = slots[i++];
      const bool elementwise = IsElementwise(parameter, program.slots[slot], lead);
      uint32_t wire = values_.size();
      if (elementwise)
        wire = by_elements.try_emplace(input.ViewOf(slot).elements, wire).first->second;
      if (wire == values_.size())
        values_.push_back({slot, Access::kNone, parameter.reduction, elementwise});
      Value& value = values_[wire];
      // What an earlier task has written is read from its variable.
      if (wire >= first_of_task || !Writes(value.access))
        value.access = value.access | parameter.access;
      ++value.uses;
      value.last_task = task;
      wires_.push_back(wire);
    }
  }
  KeepTemporariesInRegisters();

  const auto append = [this](uint32_t word) {
    kind_.append(reinterpret_cast<const char*>(&word), sizeof(word));
  };
  append(chain.tasks.size() << 1 | static_cast<uint32_t>(chain.contiguous));
  for (const uint32_t task : chain.tasks) append(program.tasks[task].operation);
  for (const uint32_t wire : wires_) append(wire);
  for (const Value& value : values_)
    kind_.push_back(value.is_parameter ? static_cast<char>(value.access) : 'r');
}

void Wiring::KeepTemporariesInRegisters() {
  const auto gives_shape = [](const Value& value) {
    return value.elementwise && value.is_parameter;
  };
  Value* last = nullptr;
  for (Value& value : values_) {
    const Slot& slot = input_.program.slots[value.slot];
    if (!value.elementwise || slot.storage != Storage::kTemporary) continue;
    const TaskFacts::Uses& all = input_.facts.uses[slot.at];
    if (value.uses == all.count) {
      value.is_parameter = false;
      last = &value;
    } else if (value.last_task == all.last_task && !all.last_is_in_loop) {
      value.access = Access::kRead;
    }
  }
  if (last != nullptr && std::ranges::none_of(values_, gives_shape)) last->is_parameter = true;
}

Operation Wiring::MakeOperation() const {
  constexpr int64_t kManyArrays = 8;
  Operation operation;
  int64_t arrays = 0;
  for (size_t index = 0; index < values_.size(); ++index) {
    const Value& value = values_[index];
    if (!value.is_parameter) continue;
    operation.parameters.push_back({.name = absl::StrCat("stfd_p", index),
                                    .access = value.access,
                                    .reduction = value.reduction});
    arrays += value.elementwise ? 1 : 0;
  }
  operation.elements_at_once = chain_.elements_at_once != 0 ? chain_.elements_at_once
                               : arrays > kManyArrays       ? 1
                                                            : 4;
  return operation;
}

std::vector<uint32_t> Wiring::Arguments() const {
  std::vector<uint32_t> slots;
  for (const Value& value : values_) {
    if (value.is_parameter) slots.push_back(value.slot);
  }
  return slots;
}

std::string Wiring::Text(uint32_t batch_capacity) const {
  Operation operation = MakeOperation();
  operation.source = Body();
  return GenerateFusedSource(input_.program, operation, Arguments(),
                             {.indexed = !chain_.contiguous, .batch_capacity = batch_capacity});
}

std::string Wiring::Body() const {
  const Program& program = input_.program;
  std::string body, stores;
  for (size_t index = 0; index < values_.size(); ++index) {
    const Value& value = values_[index];
    if (!value.elementwise) continue;
    absl::SubstituteAndAppend(&body, "stfd::value<$0> stfd_v$1 = $2;\n",
                              InfoOf(program.slots[value.slot].type).spelling, index,
                              value.is_parameter ? absl::StrCat("stfd_p", index) : "0");
    if (value.is_parameter && Writes(value.access))
      absl::SubstituteAndAppend(&stores, "stfd_p$0 = stfd_v$0;\n", index);
  }
  // Numbered by first use, so that equal chains of different programs compile once.
  absl::flat_hash_map<uint32_t, uint32_t> functions;
  std::span<const uint32_t> wires = wires_;
  for (const uint32_t task : chain_.tasks) {
    const uint32_t operation = program.tasks[task].operation;
    const auto [function, added] = functions.try_emplace(operation, functions.size());
    if (added)
      absl::StrAppend(&body, "const auto stfd_f", function->second, " = ", Function(operation));
    const size_t count = program.operations[operation].parameters.size();
    body += Call(function->second, program.operations[operation], wires.first(count));
    wires = wires.subspan(count);
  }
  return body + stores;
}

std::string Wiring::Function(uint32_t index) const {
  const Operation& operation = input_.program.operations[index];
  std::vector<std::string> parameters;
  parameters.reserve(operation.parameters.size());
  for (size_t i = 0; const Parameter& parameter : operation.parameters) {
    parameters.push_back(absl::Substitute(
        Writes(parameter.access) ? "stfd::value<$0>& $1" : "const stfd::value<$0> $1",
        InfoOf(input_.program.ParameterSlot(operation, i++).type).spelling, parameter.name));
  }
  return absl::StrCat("[](", absl::StrJoin(parameters, ", "), ") -> void {\n",
                      operation.kind == OpKind::kFill   ? "destination = value"
                      : operation.kind == OpKind::kCopy ? "destination = source"
                                                        : operation.source,
                      "\n;};\n");
}

// A result passes through its array's type, as it would through memory.
std::string Wiring::Call(uint32_t function, const Operation& operation,
                         std::span<const uint32_t> wires) const {
  std::string before, after;
  std::vector<std::string> arguments;
  for (size_t i = 0; i < wires.size(); ++i) {
    const Value& value = values_[wires[i]];
    arguments.push_back(value.elementwise ? absl::StrCat("stfd_a", i)
                                          : absl::StrCat("stfd_p", wires[i]));
    if (!value.elementwise) continue;
    absl::SubstituteAndAppend(&before, " auto stfd_a$0 = stfd::opaque(stfd_v$1);", i, wires[i]);
    if (!Writes(operation.parameters[i].access)) continue;
    absl::SubstituteAndAppend(&after, " stfd_v$0 = ($1)stfd::opaque(stfd_a$2);", wires[i],
                              InfoOf(input_.program.slots[value.slot].type).spelling, i);
  }
  return absl::StrCat("{", before, " stfd_f", function, "(", absl::StrJoin(arguments, ", "), ");",
                      after, " }\n");
}

}  // namespace stfd
