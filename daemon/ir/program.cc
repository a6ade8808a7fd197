#include "daemon/ir/program.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "daemon/base/text.h"

namespace stfd {

std::string Program::DescribeSlot(uint32_t slot) const {
  for (const auto& [name, index] : slot_by_name) {
    if (index == slot) return absl::StrCat("slot ", Quoted(name));
  }
  return absl::StrCat("slot ", slot);
}

bool Operation::Reduces() const { return std::ranges::any_of(parameters, &Parameter::Reduces); }

bool Operation::Reports() const {
  return (kind == OpKind::kParallelFor && (check_bounds || IsSplit())) ||
         routine.kind == Routine::kSegmentedReduce || routine.kind == Routine::kSpmv ||
         routine.kind == Routine::kPotrf;
}

bool Operation::IsPlain() const {
  return places.empty() && !IsLoop() && !check_bounds && !Reduces() && !IsLibrary() &&
         std::ranges::none_of(parameters, &Parameter::by_value);
}

uint32_t Operation::ElementsAtOnce() const {
  constexpr size_t kManyArguments = 8;  // Their own loads keep the memory busy.
  if (elements_at_once != 0) return elements_at_once;
  return parameters.size() > kManyArguments ? 1 : 4;
}

size_t Operation::IndexOf(std::string_view parameter) const {
  return std::ranges::find(parameters, parameter, &Parameter::name) - parameters.begin();
}

bool Operation::RunsOnHost() const { return std::ranges::any_of(places, &std::string::empty); }

bool Operation::RunsOnDevice() const {
  return places.empty() || !std::ranges::all_of(places, &std::string::empty);
}

size_t LeadingParameter(const Program& program, const Operation& operation) {
  const std::vector<Parameter>& parameters = operation.parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (Writes(parameters[i].access) && !parameters[i].Reduces()) return i;
  }
  size_t lead = parameters.size();
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].access != Access::kRead || parameters[i].Reduces()) continue;
    if (lead == parameters.size() ||
        program.ParameterSlot(operation, i).rank > program.ParameterSlot(operation, lead).rank) {
      lead = i;
    }
  }
  return lead;
}

std::string DescribeParameter(const Operation& operation, size_t index) {
  const std::string& name = operation.parameters[index].name;
  return absl::StrCat("argument ", name.empty() ? absl::StrCat(index) : Quoted(name));
}

}  // namespace stfd
