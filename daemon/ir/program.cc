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

size_t LeadingParameter(const Operation& operation) {
  const std::vector<Parameter>& parameters = operation.parameters;
  return std::ranges::find_if(parameters, Writes, &Parameter::access) - parameters.begin();
}

std::string DescribeParameter(const Operation& operation, size_t index) {
  const std::string& name = operation.parameters[index].name;
  return absl::StrCat("argument ", name.empty() ? absl::StrCat(index) : Quoted(name));
}

}  // namespace stfd
