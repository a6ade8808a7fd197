#include "client/stfctl/json.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "client/stfctl/names.h"
#include "client/stfctl/totals.h"

namespace stfd::ctl {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Any other message that is unset shows its zeros.
bool IsNullWhenUnset(const FieldDescriptor& field) {
  constexpr std::array<std::string_view, 4> kOptional = {"last_fault", "nearest", "eviction", "by"};
  return field.message_type() != nullptr ? std::ranges::count(kOptional, field.name()) > 0
                                         : field.has_presence();
}

// `at` is -1 unless the field is repeated.
Value ItemOf(const Message& message, const FieldDescriptor* field, int at) {
  const google::protobuf::Reflection& of = *message.GetReflection();
  const bool one = at < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_UINT32:
      return one ? of.GetUInt32(message, field) : of.GetRepeatedUInt32(message, field, at);
    case FieldDescriptor::CPPTYPE_UINT64:
      return one ? of.GetUInt64(message, field) : of.GetRepeatedUInt64(message, field, at);
    case FieldDescriptor::CPPTYPE_BOOL:
      return one ? of.GetBool(message, field) : of.GetRepeatedBool(message, field, at);
    case FieldDescriptor::CPPTYPE_STRING:
      return one ? of.GetString(message, field) : of.GetRepeatedString(message, field, at);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToValue(one ? of.GetMessage(message, field)
                         : of.GetRepeatedMessage(message, field, at));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const int number =
          one ? of.GetEnumValue(message, field) : of.GetRepeatedEnumValue(message, field, at);
      if (number == 0 && field->enum_type() == v1::CacheReason_descriptor()) return nullptr;
      return NameOf(*field->enum_type(), number);
    }
    default:
      throw std::logic_error("no JSON for " + std::string(field->full_name()));
  }
}

Value FieldOf(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& of = *message.GetReflection();
  if (!field->is_repeated()) {
    return IsNullWhenUnset(*field) && !of.HasField(message, field) ? Value()
                                                                   : ItemOf(message, field, -1);
  }
  Value list = Value::array();
  for (int at = 0; at < of.FieldSize(message, field); ++at)
    list.push_back(ItemOf(message, field, at));
  if (!field->is_map()) return list;
  std::map<std::string, Value> sorted;
  for (const Value& entry : list) sorted[entry.at("key")] = entry.at("value");
  return sorted;
}

}  // namespace

Value ToValue(const Message& message) {
  Value value = Value::object();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i)
    value[std::string(type.field(i)->name())] = FieldOf(message, type.field(i));
  return value;
}

Value ToValue(const v1::GetCacheStatsResponse& stats) {
  Value totals = ToValue(Totals(stats));
  Value value = totals.at("counters");
  totals.erase("counters");
  totals.erase("device");
  value.update(totals);
  Value lists = ToValue(static_cast<const Message&>(stats));
  for (const std::string row : {"device", "user", "client", "call_site"})
    value["by_" + row] = std::move(lists.at(row + "s"));
  return value;
}

std::string Render(const Value& value, int indent) {
  return value.dump(indent == 0 ? -1 : indent, ' ', /*ensure_ascii=*/true,
                    Value::error_handler_t::replace) +
         "\n";
}

}  // namespace stfd::ctl
