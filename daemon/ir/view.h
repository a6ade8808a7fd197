#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "daemon/ir/limits.h"
#include "daemon/ir/types.h"

namespace stfd {

using Extents = std::array<int64_t, limits::kRank>;

// How the elements of a view lie in memory. Entries past `rank` are 0.
struct Geometry {
  DataType type = DataType::kNone;
  uint8_t rank = 0;
  Extents shape{};
  Extents strides{};  // In elements.

  bool operator==(const Geometry&) const = default;

  // These need a geometry that passed CheckBounds.
  int64_t Count() const;
  bool Contiguous() const;  // And row-major.

  bool Empty() const;
  std::string ShapeText() const;

  // Row-major. Strides that overflow are left wrong, for a view that CheckBounds refuses anyway.
  void SetContiguousStrides();
};

// A view as a client names it.
struct ViewSpec {
  uint64_t buffer = 0;
  uint64_t offset_bytes = 0;
  Geometry geometry;

  bool operator==(const ViewSpec&) const = default;
};

// Whether the view is well-formed and lies within a buffer of `buffer_bytes`.
absl::Status CheckBounds(const ViewSpec& view, uint64_t buffer_bytes);

class Backing;

// A view whose buffer has been looked up.
struct View {
  uint64_t address = 0;  // Of the element at index 0.
  // Two names for the same bytes agree on this, even if they are mapped at two addresses.
  uint64_t identity = 0;
  // Differs between allocations that get the same address one after the other.
  uint64_t allocation = 0;
  Backing* backing = nullptr;  // Valid while the buffer is. Null if empty or temporary.
  MemoryKind memory = MemoryKind::kDevice;
  Place home = 0;
  Geometry geometry;

  bool operator==(const View&) const = default;
};

}  // namespace stfd
