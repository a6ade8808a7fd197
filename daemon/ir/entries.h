// What generated kernels and the nodes that launch them agree on.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace stfd {

// The entry points of a generated module. Each takes one struct of 8-byte words:
//
//   flat      count; then per argument, its value or its address
//             of a batch: how many members; then those words for each, up to a power of two
//   indexed   of a map or fill: count; extent[rank]; then per argument, its value, or its address
//             and strides[its rank]
//             of a parallel_for: count; the step of index 0; the address of its Violation;
//             begin[rank]; extent[rank]; then per argument, its value, or its address,
//             shape[its rank] and strides[its rank]
//   combine   the argument; how many partial results; their address; the result's address; whether
//             to accumulate
//
// A reduced argument's address is that of its partial results, 8 bytes for each block. A written
// array of a split parallel_for starts at the piece's first row, and strides by the piece's rows.
inline constexpr const char* kFlatEntry = "stfd_flat";
inline constexpr const char* kIndexedEntry = "stfd_indexed";
inline constexpr const char* kCombineEntry = "stfd_combine";

// The module of an algorithm has the first few of these instead. Each takes PassArguments.
inline constexpr std::array kPassEntries = {"stfd_pass0", "stfd_pass1", "stfd_pass2", "stfd_pass3",
                                            "stfd_pass4", "stfd_pass5", "stfd_pass6", "stfd_pass7"};
inline constexpr size_t kPassConstants = 8;

struct PassArguments {
  uint64_t workspace;  // Aligned to 256 bytes. Its contents are undefined at the first pass.
  uint64_t violation;  // If the operation reports.
  // By parameter: a number, which comes first in its word; or the address of a contiguous array.
  std::array<uint64_t, 8> arguments;
  std::array<int64_t, kPassConstants> constants;
};

// Bits of the gate, a second argument on a GPU. They say what a kernel does first, in this order.
// In the other order a long chain would all start at once, which gains nothing.
inline constexpr uint64_t kGateAwaitsLast = 1;
inline constexpr uint64_t kGateLetsNextStart = 2;

inline constexpr uint32_t kGeneratedBlock = 256;

// Threads loop, so the grid need not cover a huge task. In a large flat one each takes four
// elements at once. It depends on nothing else, because it fixes the order of a reduction.
constexpr uint32_t GeneratedBlocks(uint64_t count, bool flat, bool reduces) {
  const uint64_t per_block = flat && count >= (1 << 20) ? 4 * kGeneratedBlock : kGeneratedBlock;
  return static_cast<uint32_t>(
      std::min<uint64_t>((count + per_block - 1) / per_block, reduces ? 4096 : 1 << 22));
}

// Why a task failed. A thread stores all of it at once.
struct alignas(16) Violation {
  enum class Kind : uint16_t {
    kNone,
    kOutside,
    kOtherRow,
    kBadOffset,            // Element `index` of the argument falls, or lies outside the values.
    kBadColumn,            // Element `index` of the argument lies outside the vector.
    kNotPositiveDefinite,  // The leading minor of order `index` is not.
  };

  Kind kind = Kind::kNone;
  uint16_t axis = 0;
  uint32_t argument = 0;
  int64_t index = 0;
};

}  // namespace stfd
