#include "daemon/ops/checks.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"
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
  const size_t lead = LeadingParameter(operation);
  if (lead == operation.parameters.size()) return Invalid("a map must write an array");
  const int rank = program.ParameterSlot(operation, lead).rank;
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const int own = program.ParameterSlot(operation, i).rank;
    if (own != rank && (own != 0 || Writes(operation.parameters[i].access))) {
      return Invalid(DescribeParameter(operation, i), " has rank ", own, ", but ",
                     DescribeParameter(operation, lead), " has rank ", rank);
    }
  }
  return absl::OkStatus();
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
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOperation(const Program& program, const Operation& operation) {
  switch (operation.kind) {
    case OpKind::kMap:
      return CheckMap(program, operation);
    case OpKind::kParallelFor:
      return CheckSourceParameters(program, operation);
    case OpKind::kCopy:
    case OpKind::kFill:
      return CheckCopyOrFill(program, operation);
    case OpKind::kKernel:  // Checked against its module, by the engine.
      break;
  }
  return absl::OkStatus();
}

}  // namespace stfd
