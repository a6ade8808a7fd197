#include "client/cpp/graph_builder.h"

#include <atomic>

#include "absl/hash/hash.h"
#include "client/cpp/wire.h"

namespace stfd::detail {
namespace {

std::atomic<uint64_t> graphs_made = 0;

// What all tasks of one operation must agree on.
std::string SignatureOf(const v1::Slot& slot) {
  if (slot.has_data())
    return {static_cast<char>(slot.data().type()), static_cast<char>(slot.data().shape_size())};
  if (slot.has_size()) return {static_cast<char>(slot.size().type()), 's'};
  return static_cast<char>(slot.scalar().type()) +
         ("s" + std::to_string(slot.scalar().struct_bytes()) + ";");
}

}  // namespace

v1::Slot ScalarSlot(const Scalar& example, std::optional<DataType> type) {
  v1::Slot slot;
  if (type || example.type()) {
    slot.mutable_scalar()->set_type(static_cast<v1::DataType>(type ? *type : *example.type()));
  } else {
    slot.mutable_scalar()->set_struct_bytes(std::get<std::string>(example.value()).size());
  }
  return slot;
}

size_t GraphBuilder::ViewHash::operator()(const AnyView& view) const {
  return absl::HashOf(view.buffer_id(), view.offset_bytes(), view.shape()[0], view.shape()[1],
                      view.shape()[2], view.strides()[0]);
}

GraphBuilder::GraphBuilder(std::string name) : id_(++graphs_made), name_(std::move(name)) {
  Utf8(name_, "a graph's name");
}

uint32_t GraphBuilder::Add(v1::Slot slot) {
  *definition_.add_slots() = std::move(slot);
  return definition_.slots_size() - 1;
}

SlotId GraphBuilder::AddNamed(std::string name, v1::Slot slot) {
  if (Utf8(name, "a slot's name").empty()) ThrowInvalid("a slot needs a name");
  if (!slot_by_name_.emplace(name, definition_.slots_size()).second)
    ThrowInvalid("the graph already has a slot called \"" + name + "\"");
  slot.set_name(std::move(name));
  return {id_, Add(std::move(slot))};
}

void GraphBuilder::SetDefault(uint32_t slot, SlotValue value) {
  defaults_.push_back({slot, &values_.emplace_back(std::move(value))});
}

uint32_t GraphBuilder::Own(SlotId slot) const {
  if (slot.graph != id_) ThrowInvalid("the slot belongs to another graph");
  return slot.index;
}

uint32_t GraphBuilder::SlotOf(const std::variant<AnyView, Data>& array) {
  if (const auto* data = std::get_if<Data>(&array)) return Own(data->slot);
  const auto& view = std::get<AnyView>(array);
  const auto [entry, added] = slot_by_view_.try_emplace(view, definition_.slots_size());
  if (added) {
    // Any extents, so that the same tasks over other arrays make the same graph.
    v1::Slot slot;
    slot.mutable_data()->set_type(static_cast<v1::DataType>(view.type()));
    for (size_t axis = 0; axis < view.rank(); ++axis) slot.mutable_data()->add_shape();
    SetDefault(Add(std::move(slot)), view);
  }
  return entry->second;
}

uint32_t GraphBuilder::SlotOf(const Argument& argument, std::optional<DataType> type) {
  if (const auto* use = std::get_if<Use>(&argument.value)) return SlotOf(use->array);
  if (const auto* param = std::get_if<Param>(&argument.value)) return Own(param->slot);
  if (const auto* size = std::get_if<Size>(&argument.value)) {
    return SizeOf(type || size->expression() == nullptr ? size->as(type.value_or(DataType::kInt64))
                                                        : *size)
        .slot();
  }
  const auto& scalar = std::get<Scalar>(argument.value);
  const uint32_t slot = Add(ScalarSlot(scalar, type));
  SetDefault(slot, scalar);
  return slot;
}

v1::Size GraphBuilder::SizeOf(const Size& size) {
  v1::Size result;
  if (size.expression() == nullptr) {
    result.set_constant(size.constant());
  } else {
    result.set_slot(SlotOf(*size.expression()));
  }
  return result;
}

uint32_t GraphBuilder::SlotOf(const Size::Expression& expression) {
  using enum Size::Expression::Kind;
  if (expression.kind == kSlot) return Own(expression.slot);
  v1::Slot slot;
  v1::SizeSlot& size = *slot.mutable_size();
  size.set_type(static_cast<v1::DataType>(expression.type));
  if (expression.kind == kArithmetic) {
    size.mutable_arithmetic()->set_op(expression.op);
    *size.mutable_arithmetic()->mutable_left() = SizeOf(expression.left);
    *size.mutable_arithmetic()->mutable_right() = SizeOf(expression.right);
  } else {
    v1::Axis& axis = *(expression.kind == kExtent ? size.mutable_extent() : size.mutable_stride());
    axis.set_slot(Own(expression.slot));
    axis.set_axis(expression.axis);
  }
  const auto [entry, added] =
      slot_by_formula_.try_emplace(slot.SerializeAsString(), definition_.slots_size());
  if (added) Add(std::move(slot));
  return entry->second;
}

DataType GraphBuilder::TypeOf(uint32_t data_slot) const {
  return static_cast<DataType>(definition_.slots(static_cast<int>(data_slot)).data().type());
}

TaskRef GraphBuilder::AddTask(v1::Operation operation, std::span<const uint32_t> arguments) {
  std::string key = operation.SerializeAsString();
  for (const uint32_t slot : arguments)
    key += SignatureOf(definition_.slots(static_cast<int>(slot)));
  const auto [entry, added] =
      operation_by_key_.try_emplace(std::move(key), definition_.operations_size());
  if (added) *definition_.add_operations() = std::move(operation);
  v1::Task& task = *definition_.add_tasks();
  task.set_operation(entry->second);
  task.mutable_arguments()->Add(arguments.begin(), arguments.end());
  return {*this, static_cast<uint32_t>(definition_.tasks_size() - 1)};
}

void GraphBuilder::SetLabel(uint32_t task, std::string text) {
  Utf8(text, "a label");
  labels_[task] = std::move(text);
}

}  // namespace stfd::detail
