// Small random views, with the bytes that they cover found the slow way.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <random>
#include <vector>

#include "daemon/stf/region.h"

namespace stfd {

struct TestView {
  Geometry geometry;
  Region region;
  std::bitset<2048> bytes;
};

inline int64_t Between(std::mt19937& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

inline TestView ViewAt(int64_t address, const Geometry& geometry) {
  TestView view{geometry, Region::Of(address, geometry)};
  const int64_t item = InfoOf(geometry.type).bytes;
  for (int64_t element = 0; element < geometry.Count(); ++element) {
    int64_t at = address;
    for (int64_t axis = 0, left = element; axis < geometry.rank; left /= geometry.shape[axis++]) {
      at += left % geometry.shape[axis] * geometry.strides[axis] * item;
    }
    for (int64_t byte = 0; byte < item; ++byte) view.bytes.set(at + byte);
  }
  return view;
}

// It starts within `spread` bytes of the others. Strides have either sign; a few views are empty.
inline TestView RandomView(std::mt19937& random, int64_t spread = 64) {
  constexpr std::array kTypes = {DataType::kUint8, DataType::kInt16, DataType::kFloat32};
  Geometry geometry{kTypes[random() % kTypes.size()], static_cast<uint8_t>(Between(random, 0, 3))};
  for (int axis = 0; axis < geometry.rank; ++axis) {
    geometry.shape[axis] = Between(random, 0, 40) == 0 ? 0 : Between(random, 1, 4);
    geometry.strides[axis] = Between(random, -12, 12);
  }
  return ViewAt(512 + Between(random, 0, spread), geometry);
}

// Of a row-major matrix of floats.
inline Region Tile(int64_t width, int64_t row, int64_t column, int64_t rows, int64_t columns) {
  return Region::Of(4 * (row * width + column),
                    {DataType::kFloat32, 2, {rows, columns}, {width, 1}});
}

}  // namespace stfd
