#include "client/stfctl/run/extents.h"

#include <algorithm>

namespace stfd::ctl {
namespace {

std::optional<int64_t> Apply(v1::Operator op, __int128_t left, __int128_t right) {
  const auto floor_divide = [](__int128_t a, __int128_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  };
  if (right == 0 && (op == v1::OPERATOR_FLOOR_DIVIDE || op == v1::OPERATOR_CEIL_DIVIDE)) return {};
  __int128_t result = std::max(left, right);
  if (op == v1::OPERATOR_ADD) result = left + right;
  if (op == v1::OPERATOR_SUBTRACT) result = left - right;
  if (op == v1::OPERATOR_MULTIPLY) result = left * right;
  if (op == v1::OPERATOR_FLOOR_DIVIDE) result = floor_divide(left, right);
  if (op == v1::OPERATOR_CEIL_DIVIDE) result = -floor_divide(-left, right);
  if (op == v1::OPERATOR_MIN) result = std::min(left, right);
  if (result < INT64_MIN || result > INT64_MAX) return {};
  return static_cast<int64_t>(result);
}

}  // namespace

KnownSizes::KnownSizes(const v1::GraphDef& graph, const std::map<uint32_t, int64_t>& set,
                       const std::map<uint32_t, Shape>& shapes)
    : graph_(graph), shapes_(shapes), values_(set) {
  for (const auto& [slot, shape] : shapes) {
    for (size_t axis = 0;
         const v1::Size& size : graph.slots(static_cast<int>(slot)).data().shape()) {
      if (size.has_slot() && axis < shape.size()) values_.try_emplace(size.slot(), shape[axis]);
      ++axis;
    }
  }
  // A formula refers only to earlier slots.
  for (uint32_t index = 0; const v1::Slot& slot : graph.slots()) {
    if (const std::optional<int64_t> value = Compute(slot.size())) values_[index] = *value;
    ++index;
  }
}

std::optional<int64_t> KnownSizes::Compute(const v1::SizeSlot& size) const {
  if (size.has_arithmetic()) {
    const std::optional<int64_t> left = ValueOf(size.arithmetic().left());
    const std::optional<int64_t> right = ValueOf(size.arithmetic().right());
    return left && right ? Apply(size.arithmetic().op(), *left, *right) : std::nullopt;
  }
  if (!size.has_extent() || std::cmp_greater_equal(size.extent().slot(), graph_.slots_size()))
    return {};
  const std::optional<Shape> shape = ShapeOf(size.extent().slot());
  if (!shape || size.extent().axis() >= shape->size()) return {};
  return (*shape)[size.extent().axis()];
}

std::optional<int64_t> KnownSizes::ValueOf(const v1::Size& size) const {
  if (size.has_constant()) return size.constant();
  if (size.has_slot() && values_.contains(size.slot())) return values_.at(size.slot());
  return {};
}

std::optional<Shape> KnownSizes::ShapeOf(uint32_t slot) const {
  if (shapes_.contains(slot)) return shapes_.at(slot);
  Shape shape;
  for (const v1::Size& size : graph_.slots(static_cast<int>(slot)).data().shape()) {
    const std::optional<int64_t> extent = ValueOf(size);
    if (!extent) return {};
    shape.push_back(*extent);
  }
  return shape;
}

}  // namespace stfd::ctl
