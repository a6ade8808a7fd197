// Whether strided views really share bytes.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "daemon/ir/view.h"

namespace stfd {

// The set of bytes that a view covers, in a form that ignores the order and direction of its axes:
// a run of `run_bytes`, repeated along each axis.
struct Region {
  struct Axis {
    int64_t stride_bytes = 0;
    int64_t count = 0;

    auto operator<=>(const Axis&) const = default;
  };

  int64_t begin = 0;
  int64_t end = 0;
  int64_t run_bytes = 0;
  uint8_t rank = 0;
  std::array<Axis, limits::kRank> axes{};  // Largest stride first.

  static Region Of(uint64_t address, const Geometry& geometry);
  static Region OfBytes(uint64_t address, uint64_t bytes);

  bool Empty() const { return begin == end; }
  auto operator<=>(const Region&) const = default;
};

// Exact, except that these give up and say yes after a bounded search. Tiles, slices, transposes
// and interleavings are all decided in a few steps.
bool Overlap(const Region& a, const Region& b);
bool OverlapsItself(const Geometry& geometry);

}  // namespace stfd
