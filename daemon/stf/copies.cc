#include "daemon/stf/copies.h"

#include <algorithm>
#include <functional>

#include "absl/container/inlined_vector.h"

namespace stfd {

bool SimplifyCopy(Operand& from, Operand& to) {
  struct Axis {
    int64_t to;
    int64_t from;
    int64_t extent;
    auto operator<=>(const Axis&) const = default;
  };
  const int64_t item = InfoOf(from.geometry.type).bytes;
  absl::InlinedVector<Axis, limits::kRank> axes;
  for (int i = 0; i < from.geometry.rank; ++i) {
    Axis axis{to.geometry.strides[i], from.geometry.strides[i], from.geometry.shape[i]};
    if (axis.extent == 1 || (axis.to == 0 && axis.from == 0)) continue;
    if (axis.to < 0) {
      from.offset_bytes += axis.from * (axis.extent - 1) * item;
      to.offset_bytes += axis.to * (axis.extent - 1) * item;
      axis = {-axis.to, -axis.from, axis.extent};
    }
    axes.push_back(axis);
  }
  std::ranges::sort(axes, std::greater());
  if (axes.empty()) axes.push_back({1, 1, 1});

  Geometry source{from.geometry.type};
  Geometry target{to.geometry.type};
  for (const Axis& axis : axes) {
    const int outer = source.rank - 1;
    const bool joins = outer >= 0 && source.strides[outer] == axis.from * axis.extent &&
                       target.strides[outer] == axis.to * axis.extent;
    const int at = joins ? outer : outer + 1;
    source.rank = target.rank = at + 1;
    source.shape[at] = target.shape[at] = joins ? source.shape[at] * axis.extent : axis.extent;
    source.strides[at] = axis.from;
    target.strides[at] = axis.to;
  }
  from.geometry = source;
  to.geometry = target;
  return source.rank == 1 && source.strides[0] == 1 && target.strides[0] == 1;
}

Geometry Packed(const Geometry& geometry) {
  Geometry packed = geometry;
  int64_t stride = 1;
  for (int axis = geometry.rank - 1; axis >= 0; --axis) {
    if (geometry.strides[axis] == 0) continue;
    packed.strides[axis] = stride;
    stride *= geometry.shape[axis];
  }
  return packed;
}

int64_t PackedBytes(const Geometry& geometry) {
  int64_t bytes = InfoOf(geometry.type).bytes;
  for (int axis = 0; axis < geometry.rank; ++axis) {
    if (geometry.strides[axis] != 0) bytes *= geometry.shape[axis];
  }
  return bytes;
}

}  // namespace stfd
