// A call of dense linear algebra, without its addresses and factors.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "daemon/ir/routine.h"
#include "daemon/ir/types.h"

namespace stfd {

// Element (i, j) of entry e is at e * batch_stride + i * leading + j, or with `column_major` at
// e * batch_stride + j * leading + i.
struct MatrixLayout {
  int64_t batch_stride = 0;  // 0 if one matrix serves all entries. Never negative.
  int32_t leading = 0;       // At least 1, and at least the extent of the dense axis.
  bool column_major = false;
  uint8_t alignment = 0;  // Of the address, in bytes: a power of two up to 16.
  uint16_t padding = 0;
};

//   matmul  c (m, n) = activation(alpha * a (m, k) b (k, n) + beta * c + bias (n))
//   syrk    c (n, n) = alpha * a (n, k) a^T + beta * c
//   trsm    c (m, n) = alpha * inverse(a) c, or with `right` alpha * c inverse(a)
//   potrf   c (n, n) = its factor
//
// Of the extents that a routine has, only k may be 0. What c covers overlaps no other argument.
struct LibraryCall {
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;
  int32_t batch = 1;
  int32_t m = 0;
  int32_t n = 0;
  int32_t k = 0;
  Routine routine = Routine::kNone;
  DataType type = DataType::kNone;         // Of a and b.
  DataType result_type = DataType::kNone;  // Of c and the bias.
  Activation activation = Activation::kNone;
  uint8_t bias_alignment = 0;  // 0 for no bias. It is contiguous.
  bool accumulates = false;    // Or else beta is always 0.
  bool upper = false;          // The triangle where j >= i, whatever the layout.
  bool right = false;
  bool unit_diagonal = false;
  Place place = 0;
  uint8_t padding[6] = {};

  std::string_view Bytes() const { return {reinterpret_cast<const char*>(this), sizeof(*this)}; }
  bool operator==(const LibraryCall& other) const { return Bytes() == other.Bytes(); }
  template <typename H>
  friend H AbslHashValue(H state, const LibraryCall& call) {
    return H::combine(std::move(state), call.Bytes());
  }
};

static_assert(std::has_unique_object_representations_v<LibraryCall>);

// What a back end needs for a call.
struct CallCost {
  uint64_t workspace_bytes = 0;
  uint32_t driver_nodes = 1;
};

}  // namespace stfd
