#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/generated_enum_reflection.h"

namespace stfd::ctl {

// A value of the protocol's enums, as "high" or "first_seen". What a later daemon adds is
// "unknown".
inline std::string NameOf(const google::protobuf::EnumDescriptor& type, int number) {
  const google::protobuf::EnumValueDescriptor* value = type.FindValueByNumber(number);
  if (value == nullptr || number == 0) return "unknown";
  const size_t prefix = absl::StripSuffix(type.value(0)->name(), "UNSPECIFIED").size();
  return absl::AsciiStrToLower(value->name().substr(prefix));
}

template <typename Enum>
std::string NameOf(Enum value) {
  return NameOf(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

}  // namespace stfd::ctl
