#include "daemon/ir/view.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_join.h"
#include "daemon/base/errors.h"

namespace stfd {

int64_t Geometry::Count() const {
  if (Empty()) return 0;
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
  return count;
}

bool Geometry::Contiguous() const {
  if (Empty()) return true;
  int64_t expected = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

bool Geometry::Empty() const {
  return std::find(shape.begin(), shape.begin() + rank, 0) != shape.begin() + rank;
}

std::string Geometry::ShapeText() const {
  return absl::StrCat("(", absl::StrJoin(std::span(shape.data(), rank), ", "), ")");
}

void Geometry::SetContiguousStrides() {
  uint64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(shape[axis]);
  }
}

absl::Status CheckBounds(const ViewSpec& view, uint64_t buffer_bytes) {
  const Geometry& geometry = view.geometry;
  for (int axis = 0; axis < geometry.rank; ++axis) {
    if (geometry.shape[axis] < 0) return Invalid("shape ", geometry.ShapeText(), " is negative");
  }
  if (view.offset_bytes > buffer_bytes) {
    return Invalid("offset ", view.offset_bytes, " is past the end of a buffer of ", buffer_bytes,
                   " bytes");
  }
  if (geometry.Empty()) return absl::OkStatus();

  // Leaves room to multiply by an element's size, and to add up six axes.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  const int64_t item = InfoOf(geometry.type).bytes;
  int64_t count = 1;
  auto first = static_cast<int64_t>(view.offset_bytes);
  int64_t end = first + item;
  for (int axis = 0; axis < geometry.rank; ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(count, geometry.shape[axis], &count) || count > kMaxElements ||
        __builtin_mul_overflow(geometry.strides[axis], geometry.shape[axis] - 1, &reach) ||
        reach > kMaxElements || reach < -kMaxElements) {
      return Invalid("shape ", geometry.ShapeText(), " with its strides overflows");
    }
    (reach < 0 ? first : end) += reach * item;
  }
  if (first < 0 || static_cast<uint64_t>(end) > buffer_bytes) {
    return Invalid("the view reaches from byte ", first, " to byte ", end, " of a buffer of ",
                   buffer_bytes, " bytes");
  }
  return absl::OkStatus();
}

}  // namespace stfd
