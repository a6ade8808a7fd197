// Views are cheap values that own nothing. One of a released buffer is refused as not found.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "stfd/types.h"

namespace stfd {

// A shape or strides: up to six integers. None is the shape of a single element.
class Extents {
 public:
  static constexpr size_t kMaxRank = 6;

  Extents() = default;
  Extents(std::initializer_list<int64_t> values)
      : Extents(std::span(values.begin(), values.size())) {}
  explicit Extents(std::span<const int64_t> values);

  size_t size() const { return size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  bool operator==(const Extents&) const = default;

  // The product. Throws if an extent is negative, or if the bytes of that many could overflow.
  int64_t count() const;

 private:
  std::array<int64_t, kMaxRank> values_{};
  size_t size_ = 0;
};

// A strided window on a buffer, whose element type is known at run time.
class AnyView {
 public:
  AnyView() = default;
  // Strides are in elements, and may be zero or negative. With none it is contiguous and row-major.
  AnyView(uint64_t buffer, uint64_t offset_bytes, DataType type, const Extents& shape,
          const Extents& strides = {});

  uint64_t buffer_id() const { return buffer_; }
  uint64_t offset_bytes() const { return offset_bytes_; }
  DataType type() const { return type_; }
  size_t rank() const { return shape_.size(); }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }
  int64_t size() const { return shape_.count(); }
  bool contiguous() const;
  bool operator==(const AnyView&) const = default;

  // The indices begin, begin + step, ... before `end`. A negative step walks backwards.
  AnyView slice_axis(size_t axis, int64_t begin, int64_t end, int64_t step = 1) const;
  // One index of an axis, which goes.
  AnyView select(size_t axis, int64_t index) const;
  // One of the tiles of `tile_shape` that cover the view: tile({i, j}, {64, 64}). The last along an
  // axis may be smaller.
  AnyView tile(const Extents& index, const Extents& tile_shape) const;
  // Reverses the axes. That of a contiguous matrix is column-major.
  AnyView transposed() const;
  // Exchanges two axes: transposed(1, 2) transposes each matrix of a batch.
  AnyView transposed(size_t axis, size_t other_axis) const;
  // Of a contiguous view.
  AnyView reshaped(const Extents& shape) const;
  // Repeats axes of extent 1, and adds leading ones. For reading only.
  AnyView broadcast(const Extents& shape) const;

 private:
  uint64_t buffer_ = 0;
  uint64_t offset_bytes_ = 0;
  DataType type_ = DataType::kUint8;
  Extents shape_;
  Extents strides_;
};

template <Element T>
class View : public AnyView {
 public:
  View() = default;
  View(uint64_t buffer, uint64_t offset_bytes, const Extents& shape, const Extents& strides = {})
      : AnyView(buffer, offset_bytes, type_of<T>(), shape, strides) {}

  // Along the first axis.
  View slice(int64_t begin, int64_t end, int64_t step = 1) const {
    return slice_axis(0, begin, end, step);
  }
  View slice_axis(size_t axis, int64_t begin, int64_t end, int64_t step = 1) const {
    return View(AnyView::slice_axis(axis, begin, end, step));
  }
  View select(size_t axis, int64_t index) const { return View(AnyView::select(axis, index)); }
  View tile(const Extents& index, const Extents& tile_shape) const {
    return View(AnyView::tile(index, tile_shape));
  }
  View transposed() const { return View(AnyView::transposed()); }
  View transposed(size_t axis, size_t other_axis) const {
    return View(AnyView::transposed(axis, other_axis));
  }
  View reshaped(const Extents& shape) const { return View(AnyView::reshaped(shape)); }
  View broadcast(const Extents& shape) const { return View(AnyView::broadcast(shape)); }

 private:
  explicit View(const AnyView& view) : AnyView(view) {}
};

}  // namespace stfd
