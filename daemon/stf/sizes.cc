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
    case Formula::kSame:
      if (left != right)
        return Invalid(
            "two sizes must be equal, as in the arrays given to a called graph, but are ", left,
            " and ", right);
      return left;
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
    if (data.storage != Storage::kBound) continue;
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

absl::StatusOr<int64_t> SizeOf(const Program& program, const Frame& frame, const Slot& slot,
                               const std::optional<int64_t>& given) {
  if (!given && slot.formula == Formula::kBound) {
    return Invalid("it is not bound, and no array has it in its shape");
  }
  ASSIGN_OR_RETURN(const int64_t value, given ? *given : Evaluate(program, frame, slot));
  const TypeInfo& type = InfoOf(slot.type);
  if (value < type.min || std::cmp_greater(value, type.max)) {
    return Invalid(value, " does not fit ", type.name);
  }
  return value;
}

// Gives it an address beyond all real ones, apart from that of every other temporary.
absl::Status ShapeTemporary(const Program& program, const Slot& slot, Frame& frame) {
  View& view = frame.views[slot.at] = {
      .memory = MemoryKind::kTemporary, .home = kHost, .geometry = {slot.type, slot.rank}};
  Geometry& geometry = view.geometry;
  for (int axis = 0; const Size& size : program.ShapeOf(slot)) {
    geometry.shape[axis++] = frame.ValueOf(program, size);
  }
  geometry.SetContiguousStrides();
  if (*std::ranges::min_element(geometry.shape) < 0) {
    return Invalid("shape ", geometry.ShapeText(), " is negative");
  }
  if (geometry.Empty()) return absl::OkStatus();
  uint64_t bytes = slot.bytes;
  for (int axis = 0; axis < slot.rank; ++axis) {
    if (__builtin_mul_overflow(bytes, geometry.shape[axis], &bytes)) bytes = ~uint64_t{0};
  }
  view.address = view.identity = (uint64_t{1} << 62) + 2 * limits::kTemporaryBytes * (slot.at + 1);
  return CheckLimit("bytes in a temporary", bytes, limits::kTemporaryBytes);
}

}  // namespace

absl::Status ResolveSizes(const Program& program, std::vector<std::optional<int64_t>> bound,
                          Frame& frame) {
  InferFromShapes(program, frame, bound);
  frame.sizes.resize(program.size_slots.size());
  // In order, because sizes and temporaries depend on earlier ones of both kinds.
  for (uint32_t index = 0; index < program.slots.size(); ++index) {
    const Slot& slot = program.slots[index];
    if (slot.kind == SlotKind::kSize) {
      const absl::StatusOr<int64_t> value = SizeOf(program, frame, slot, bound[slot.at]);
      if (!value.ok()) return InContext("size " + program.DescribeSlot(index), value.status());
      frame.sizes[slot.at] = *value;
    } else if (slot.storage != Storage::kBound) {
      const absl::Status shaped = ShapeTemporary(program, slot, frame);
      if (!shaped.ok()) return InContext("temporary " + program.DescribeSlot(index), shaped);
    }
  }
  return CheckShapes(program, frame);
}

}  // namespace stfd
