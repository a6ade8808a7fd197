#include "stfd/view.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "stfd/error.h"

namespace stfd {
namespace {

void Require(bool condition, const char* message) {
  if (!condition) throw Error(ErrorCode::kInvalidArgument, message);
}

// These wrap instead of overflowing. The daemon checks the view that comes of it.
int64_t Times(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

Extents Without(const Extents& values, size_t axis) {
  std::vector<int64_t> rest(values.begin(), values.end());
  rest.erase(rest.begin() + static_cast<ptrdiff_t>(axis));
  return Extents(rest);
}

}  // namespace

Extents::Extents(std::span<const int64_t> values) : size_(values.size()) {
  if (size_ > kMaxRank) {
    throw Error(ErrorCode::kLimitExceeded,
                "too many axes: " + std::to_string(size_) + ", and the limit is 6",
                {.limit = Error::Limit{size_, kMaxRank}});
  }
  std::ranges::copy(values, values_.begin());
}

int64_t Extents::count() const {
  Require(std::ranges::all_of(*this, [](int64_t extent) { return extent >= 0; }),
          "a shape cannot be negative");
  if (std::ranges::count(*this, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t extent : *this) {
    Require(!__builtin_mul_overflow(count, extent, &count) && count < int64_t{1} << 59,
            "the shape overflows");
  }
  return count;
}

AnyView::AnyView(uint64_t buffer, uint64_t offset_bytes, DataType type, const Extents& shape,
                 const Extents& strides)
    : buffer_(buffer), offset_bytes_(offset_bytes), type_(type), shape_(shape), strides_(strides) {
  if (strides.size() > 0) {
    Require(strides.size() == shape.size(), "a view needs one stride per axis");
    return;
  }
  strides_ = shape;
  int64_t stride = 1;
  for (size_t axis = rank(); axis-- > 0; stride = Times(stride, shape[axis]))
    strides_[axis] = stride;
}

bool AnyView::contiguous() const {
  int64_t stride = 1;
  for (size_t axis = rank(); axis-- > 0; stride = Times(stride, shape_[axis])) {
    if (shape_[axis] != 1 && strides_[axis] != stride) return false;
  }
  return true;
}

AnyView AnyView::slice_axis(size_t axis, int64_t begin, int64_t end, int64_t step) const {
  Require(axis < rank(), "the view has no such axis");
  Require(step != 0, "a slice's step cannot be 0");
  const int64_t extent = shape_[axis];
  Require(step > 0 ? 0 <= begin && begin <= end && end <= extent
                   : -1 <= end && end <= begin && begin < extent,
          "the slice does not lie within the view");
  AnyView result = *this;
  result.shape_[axis] = begin == end ? 0 : 1 + (end - begin + (step > 0 ? -1 : 1)) / step;
  if (result.shape_[axis] > 1) result.strides_[axis] = Times(strides_[axis], step);
  if (result.size() > 0) result.offset_bytes_ += Times(begin, strides_[axis]) * size_of(type_);
  return result;
}

AnyView AnyView::select(size_t axis, int64_t index) const {
  Require(axis < rank() && 0 <= index && index < shape_[axis],
          "the index does not lie within the view");
  const uint64_t offset = slice_axis(axis, index, index + 1).offset_bytes_;
  return {buffer_, offset, type_, Without(shape_, axis), Without(strides_, axis)};
}

AnyView AnyView::tile(const Extents& index, const Extents& tile_shape) const {
  Require(index.size() == rank() && tile_shape.size() == rank(),
          "a tile needs one index and one extent per axis");
  AnyView result = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t extent = shape_[axis];
    Require(tile_shape[axis] > 0, "a tile's extents must be positive");
    Require(extent > 0 && 0 <= index[axis] && index[axis] <= (extent - 1) / tile_shape[axis],
            "the tile does not lie within the view");
    const int64_t begin = index[axis] * tile_shape[axis];
    result = result.slice_axis(axis, begin, begin + std::min(tile_shape[axis], extent - begin));
  }
  return result;
}

AnyView AnyView::transposed(size_t axis, size_t other_axis) const {
  Require(axis < rank() && other_axis < rank(), "the view has no such axis");
  AnyView result = *this;
  std::swap(result.shape_[axis], result.shape_[other_axis]);
  std::swap(result.strides_[axis], result.strides_[other_axis]);
  return result;
}

AnyView AnyView::transposed() const {
  AnyView result = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    result.shape_[axis] = shape_[rank() - 1 - axis];
    result.strides_[axis] = strides_[rank() - 1 - axis];
  }
  return result;
}

AnyView AnyView::reshaped(const Extents& shape) const {
  Require(contiguous() || size() == 0, "only a contiguous view can be reshaped");
  Require(shape.count() == size(), "the new shape has another number of elements");
  return {buffer_, offset_bytes_, type_, shape};
}

AnyView AnyView::broadcast(const Extents& shape) const {
  Require(shape.size() >= rank(), "broadcasting cannot remove an axis");
  Extents strides = shape;
  const size_t added = shape.size() - rank();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool repeats = axis < added || shape_[axis - added] == 1;
    Require(repeats || shape_[axis - added] == shape[axis],
            "only an axis of extent 1 can be broadcast");
    strides[axis] = repeats ? 0 : strides_[axis - added];
  }
  return {buffer_, offset_bytes_, type_, shape, strides};
}

}  // namespace stfd
