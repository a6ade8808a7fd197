// Graph::call: finds the caller's slot for each slot of the callee.
#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cpp/graph_builder.h"
#include "client/cpp/wire.h"

namespace stfd {
namespace {

using detail::GraphBuilder;
using Value = CallArgument::Value;

std::string NameOf(v1::DataType type) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::DataType_Name(type), "DATA_TYPE_"));
}

std::string Describe(const v1::Slot& slot) {
  if (const v1::DataSlot* array = detail::ArrayIn(slot))
    return absl::StrCat("an array of ", NameOf(array->type()), " of rank ", array->shape_size());
  if (slot.has_token()) return "a token";
  if (slot.has_size()) return "a size";
  if (slot.scalar().has_type()) return "a scalar of " + NameOf(slot.scalar().type());
  return absl::StrCat("a struct of ", slot.scalar().struct_bytes(), " bytes");
}

// Of the value's kind, type and rank.
v1::Slot SlotLike(const GraphBuilder& caller, const Value& value) {
  if (const auto* view = std::get_if<AnyView>(&value)) return detail::ViewSlot(*view);
  if (const auto* scalar = std::get_if<Scalar>(&value)) return detail::ScalarSlot(*scalar);
  if (const auto* data = std::get_if<Data>(&value)) return caller.SlotAt(caller.Own(data->slot));
  if (const auto* param = std::get_if<Param>(&value)) return caller.SlotAt(caller.Own(param->slot));
  if (const auto* token = std::get_if<Token>(&value)) return caller.SlotAt(caller.Own(token->slot));
  v1::Slot slot;
  slot.mutable_size();
  return slot;
}

bool IsInteger(v1::DataType type) {
  return v1::DATA_TYPE_INT8 <= type && type <= v1::DATA_TYPE_UINT64;
}

// A literal number is converted, as a binding is. A slot keeps its type.
bool Fits(const v1::Slot& wanted, const v1::Slot& given, bool literal) {
  const v1::DataSlot* array = detail::ArrayIn(given);
  if (wanted.has_token()) return given.has_token();
  if (wanted.has_size()) return given.has_size() || (literal && IsInteger(given.scalar().type()));
  if (wanted.has_data()) {
    return array != nullptr && array->type() == wanted.data().type() &&
           array->shape_size() == wanted.data().shape_size();
  }
  const v1::ScalarSlot& scalar = wanted.scalar();
  if (array != nullptr) return array->shape().empty() && array->type() == scalar.type();
  if (given.has_size()) return IsInteger(scalar.type());
  return given.has_scalar() && given.scalar().struct_bytes() == scalar.struct_bytes() &&
         (literal || given.scalar().type() == scalar.type());
}

int64_t SizeIn(const Scalar& integer) {
  if (const auto* value = std::get_if<int64_t>(&integer.value())) return *value;
  const uint64_t value = std::get<uint64_t>(integer.value());
  if (!std::in_range<int64_t>(value))
    detail::ThrowInvalid(absl::StrCat(value, " is too large for a size"));
  return static_cast<int64_t>(value);
}

// For a value that fits.
uint32_t SlotFor(GraphBuilder& caller, const v1::Slot& wanted, const Value& value) {
  if (const auto* view = std::get_if<AnyView>(&value)) return caller.SlotOf(*view);
  if (const auto* data = std::get_if<Data>(&value)) return caller.Own(data->slot);
  if (const auto* param = std::get_if<Param>(&value)) return caller.Own(param->slot);
  if (const auto* token = std::get_if<Token>(&value)) return caller.Own(token->slot);
  const auto* scalar = std::get_if<Scalar>(&value);
  if (scalar != nullptr && wanted.has_scalar()) return caller.AddScalar(wanted.scalar(), *scalar);
  const v1::DataType type = wanted.has_size() ? wanted.size().type() : wanted.scalar().type();
  const Size size = scalar != nullptr ? Size(SizeIn(*scalar)) : std::get<Size>(value);
  const bool has_type =
      size.expression() != nullptr && static_cast<v1::DataType>(size.expression()->type) == type;
  return caller.SizeOf(has_type ? size : size.as(static_cast<DataType>(type))).slot();
}

}  // namespace

void Graph::call(const Graph& callee, const std::vector<CallArgument>& arguments) {
  if (callee.builder_ == nullptr) detail::ThrowInvalid("the called graph has been moved from");
  GraphBuilder& caller = *builder_;
  const GraphBuilder& called = *callee.builder_;
  caller.CheckCallable(called);
  const auto refuse = [&](const auto&... pieces) {
    detail::ThrowInvalid(absl::StrCat("in the call of graph \"", called.name(), "\": ", pieces...));
  };

  // All checks come first, so that a refused call leaves no bindings behind.
  std::map<uint32_t, const Value*> given;
  for (const auto& [name, value] : arguments) {
    const auto found = called.slot_by_name().find(name);
    if (found == called.slot_by_name().end()) refuse("it has no slot called \"", name, "\"");
    if (!given.emplace(found->second, &value).second) refuse("\"", name, "\" is given twice");
    const v1::Slot& wanted = called.SlotAt(found->second);
    const v1::Slot slot = SlotLike(caller, value);
    if (!Fits(wanted, slot, std::holds_alternative<Scalar>(value)))
      refuse("\"", name, "\" is ", Describe(wanted), ", but is given ", Describe(slot));
  }
  for (const auto& [name, index] : called.slot_by_name()) {
    const v1::Slot& wanted = called.SlotAt(index);
    if ((wanted.has_data() || wanted.has_scalar()) && !given.contains(index) &&
        !std::ranges::binary_search(called.defaults(), index, {}, &detail::SlotBinding::slot)) {
      refuse("nothing is given for \"", name, "\"");
    }
  }

  std::map<uint32_t, uint32_t> slots;
  for (const auto& [index, value] : given)
    slots[index] = SlotFor(caller, called.SlotAt(index), *value);
  for (const detail::SlotBinding& own : called.defaults()) {
    if (!given.contains(own.slot)) slots[own.slot] = caller.Adopt(called, own);
  }
  caller.AddCall(called, slots);
}

}  // namespace stfd
