#include "daemon/stf/sizes.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

absl::StatusOr<int64_t> Divide(int64_t left, int64_t right, bool round_up) {
  if (right == 0) return Invalid("it divides by zero");
  if (right == -1 && left == std::numeric_limits<int64_t>::min()) return Invalid("it overflows");
  const int64_t truncated = left / right;
  if (left % right == 0) return truncated;
  const bool positive = (left < 0) == (right < 0);
  if (round_up) return positive ? truncated + 1 : truncated;
  return positive ? truncated : truncated - 1;
}

absl::StatusOr<int64_t> Evaluate(const Program& program, const Frame& frame, const Slot& slot) {
  const int64_t left = frame.ValueOf(program, program.sizes[slot.first_size]);
  const int64_t right = frame.ValueOf(program, program.sizes[slot.first_size + 1]);
  int64_t result = 0;
  bool overflow = false;
  switch (slot.formula) {
    case Formula::kAdd:
      overflow = __builtin_add_overflow(left, right, &result);
      break;
    case Formula::kSubtract:
      overflow = __builtin_sub_overflow(left, right, &result);
      break;
    case Formula::kMultiply:
      overflow = __builtin_mul_overflow(left, right, &result);
      break;
    case Formula::kFloorDivide:
    case Formula::kCeilDivide:
      return Divide(left, right, slot.formula == Formula::kCeilDivide);
    case Formula::kMin:
      return std::min(left, right);
    case Formula::kMax:
      return std::max(left, right);
    case Formula::kExtent:
      return frame.ViewOf(program, static_cast<uint32_t>(left)).geometry.shape[right];
    case Formula::kStride:
      return frame.ViewOf(program, static_cast<uint32_t>(left)).geometry.strides[right];
    case Formula::kBound:
      break;
  }
  if (overflow) return Invalid("it overflows");
  return result;
}

void InferFromShapes(const Program& program, const Frame& frame,
                     std::vector<std::optional<int64_t>>& bound) {
  for (const uint32_t index : program.data_slots) {
    const Slot& data = program.slots[index];
    for (int axis = 0; const Size& size : program.ShapeOf(data)) {
      const int64_t extent = frame.views[data.at].geometry.shape[axis++];
      if (size.kind != Size::Kind::kSlot) continue;
      const Slot& slot = program.slots[size.value];
      if (slot.formula == Formula::kBound && !bound[slot.at]) bound[slot.at] = extent;
    }
  }
}

absl::Status CheckShapes(const Program& program, const Frame& frame) {
  for (const uint32_t index : program.data_slots) {
    const Slot& data = program.slots[index];
    const Geometry& geometry = frame.views[data.at].geometry;
    for (int axis = 0; axis < data.rank; ++axis) {
      const Size& size = program.ShapeOf(data)[axis];
      if (size.kind == Size::Kind::kAny) continue;
      if (const int64_t wanted = frame.ValueOf(program, size); wanted != geometry.shape[axis]) {
        return Invalid(program.DescribeSlot(index), " is bound to shape ", geometry.ShapeText(),
                       ", but axis ", axis, " must be ", wanted);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ResolveSizes(const Program& program, std::vector<std::optional<int64_t>> bound,
                          Frame& frame) {
  InferFromShapes(program, frame, bound);
  frame.sizes.resize(program.size_slots.size());
  for (const uint32_t index : program.size_slots) {
    const Slot& slot = program.slots[index];
    const std::optional<int64_t>& given = bound[slot.at];
    absl::StatusOr<int64_t> value = given.value_or(0);
    if (!given) {
      value = slot.formula == Formula::kBound
                  ? Invalid("it is not bound, and no array has it in its shape")
                  : Evaluate(program, frame, slot);
    }
    const TypeInfo& type = InfoOf(slot.type);
    if (value.ok() && (*value < type.min || std::cmp_greater(*value, type.max))) {
      value = Invalid(*value, " does not fit ", type.name);
    }
    if (!value.ok()) return InContext("size " + program.DescribeSlot(index), value.status());
    frame.sizes[slot.at] = *value;
  }
  return CheckShapes(program, frame);
}

}  // namespace stfd
