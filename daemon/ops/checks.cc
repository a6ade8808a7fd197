#include "daemon/ops/checks.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"
#include "daemon/ops/library_checks.h"
#include "daemon/ops/source.h"

namespace stfd {
namespace {

bool IsIdentifier(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// Names are pasted into source text, so they must be nothing but names.
absl::Status CheckSourceParameters(const Program& program, const Operation& operation) {
  const std::vector<Parameter>& parameters = operation.parameters;
  RETURN_IF_ERROR(CheckLimit("arguments of a map or parallel_for", parameters.size(),
                             limits::kSourceParameters));
  const std::vector<std::string> indices = IndexNames(operation.sizes.size() / 2);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::string& name = parameters[i].name;
    if (!IsIdentifier(name) || name.starts_with("stfd")) {
      return Invalid("argument name ", Quoted(name),
                     " must be a C identifier that does not start with \"stfd\"");
    }
    if (std::ranges::count(parameters, name, &Parameter::name) > 1) {
      return Invalid("two arguments are called ", Quoted(name));
    }
    if (std::ranges::count(indices, name) > 0) {
      return Invalid("argument name ", Quoted(name), " is the name of an index");
    }
    if (program.ParameterSlot(operation, i).type == DataType::kNone) {
      return Invalid(DescribeParameter(operation, i), " is a struct, which only kernels can take");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckMap(const Program& program, const Operation& operation) {
  RETURN_IF_ERROR(CheckSourceParameters(program, operation));
  if (std::ranges::none_of(operation.parameters, Writes, &Parameter::access)) {
    return Invalid("a map must write an array, or reduce into one");
  }
  const size_t lead = LeadingParameter(program, operation);
  if (lead == operation.parameters.size()) {
    return Invalid("a map needs an array that is not reduced, to give it its shape");
  }
  const int rank = program.ParameterSlot(operation, lead).rank;
  if (rank == 0 && operation.IsSplit()) return Invalid("a map of rank 0 cannot be split");
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const Parameter& parameter = operation.parameters[i];
    const int own = program.ParameterSlot(operation, i).rank;
    if (own != rank && !parameter.Reduces() && (own != 0 || Writes(parameter.access))) {
      return Invalid(DescribeParameter(operation, i), " has rank ", own, ", but ",
                     DescribeParameter(operation, lead), " has rank ", rank);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckReduction(Reduction reduction, const Slot& slot) {
  if (slot.rank != 0) return Invalid("it is reduced, so it must have rank 0, not ", slot.rank);
  return CheckReducible(reduction, slot.type);
}

absl::Status CheckMode(const Operation& operation, const Parameter& parameter, const Slot& slot) {
  if (parameter.by_value && operation.IsLibrary()) {
    return slot.rank == 0 ? absl::OkStatus()
                          : Invalid("it is a number, so it must have rank 0, not ", slot.rank);
  }
  if (parameter.by_value &&
      (operation.kind != OpKind::kKernel || parameter.access != Access::kRead || slot.rank != 0)) {
    return Invalid("only a kernel's array of rank 0 that is only read can be passed by value");
  }
  if (parameter.Reduces()) {
    return operation.HasSource() ? CheckReduction(parameter.reduction, slot)
                                 : Invalid("only a map or a parallel_for can reduce");
  }
  if (operation.IsSplit() && operation.kind == OpKind::kParallelFor && Writes(parameter.access) &&
      slot.rank == 0) {
    return Invalid("it has rank 0, so the pieces of a split task cannot write it; reduce into it");
  }
  return absl::OkStatus();
}

absl::Status CheckPlaces(const Operation& operation) {
  if (operation.IsLoop() && !operation.places.empty()) {
    return Invalid("a loop has no place; give one to the tasks of its body");
  }
  if (operation.IsSplit() && !operation.HasSource()) {
    return Invalid("only a map or a parallel_for can be split over several places");
  }
  if (operation.kind == OpKind::kKernel && operation.RunsOnHost()) {
    return Invalid("a CUDA kernel cannot run on the host");
  }
  return absl::OkStatus();
}

absl::Status CheckCondition(const Slot& slot) {
  if (slot.rank == 0 && !InfoOf(slot.type).floating) return absl::OkStatus();
  return Invalid("a condition is a bool or an integer of rank 0, not ", InfoOf(slot.type).name,
                 " of rank ", slot.rank);
}

absl::Status CheckCopyOrFill(const Program& program, const Operation& operation) {
  const Slot& first = program.ParameterSlot(operation, 0);
  const Slot& second = program.ParameterSlot(operation, 1);
  if (first.type != second.type) {
    return Invalid(DescribeParameter(operation, 0), " is ", InfoOf(first.type).name, ", but ",
                   DescribeParameter(operation, 1), " is ", InfoOf(second.type).name,
                   "; a map can convert");
  }
  if (operation.kind == OpKind::kCopy && first.rank != second.rank) {
    return Invalid("it copies rank ", first.rank, " to rank ", second.rank);
  }
  if (operation.kind == OpKind::kFill && second.rank != 0) {
    return Invalid("the value has rank ", second.rank, ", not 0");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOperation(const Program& program, const Operation& operation) {
  RETURN_IF_ERROR(CheckPlaces(operation));
  if (operation.check_bounds && operation.kind != OpKind::kParallelFor) {
    return Invalid("only a parallel_for has indices whose bounds can be checked");
  }
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const absl::Status valid =
        CheckMode(operation, operation.parameters[i], program.ParameterSlot(operation, i));
    if (!valid.ok()) return InContext(DescribeParameter(operation, i), valid);
  }
  switch (operation.kind) {
    case OpKind::kMap:
      return CheckMap(program, operation);
    case OpKind::kParallelFor:
      return CheckSourceParameters(program, operation);
    case OpKind::kCopy:
    case OpKind::kFill:
      return CheckCopyOrFill(program, operation);
    case OpKind::kWhile:
      return CheckCondition(program.ParameterSlot(operation, 0));
    case OpKind::kAlgorithm:
    case OpKind::kLinearAlgebra:
      return CheckLibraryTypes(program, operation);
    case OpKind::kAbsent:
    case OpKind::kRepeat:
    case OpKind::kKernel:  // Checked against its module, by the engine.
      break;
  }
  return absl::OkStatus();
}

}  // namespace stfd
