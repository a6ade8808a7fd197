// What the kernels in builtins.cu take. Each takes one of these structs.
#pragma once

#include <cstdint>

namespace stfd::cuda {

// See LoopNode.
struct LoopArguments {
  static constexpr uint64_t kRoundsPerCancelCheck = 256;
  static constexpr uint64_t kEnded = ~uint64_t{0};  // In the counter.

  uint64_t handle;  // Of the conditional node.
  const void* condition;
  uint64_t condition_bytes;
  uint64_t max_rounds;
  uint64_t* counter;
  uint64_t* rounds;
  uint64_t* reached_bound;
  const uint64_t* cancel;
};

// See Beacons.
struct BeaconArguments {
  uint64_t* count;  // On the device.
  uint64_t* word;   // In pinned host memory.
};

struct StridedCopyArguments {
  static constexpr uint32_t kMaxRank = 6;

  struct Axis {
    uint64_t extent;
    int64_t from_stride;  // In bytes.
    int64_t to_stride;
  };

  const char* from;  // If null, every element gets `value`.
  uint64_t value;
  char* to;
  uint64_t count;
  uint32_t rank;
  uint32_t element_bytes;
  Axis axes[kMaxRank];  // The densest first.
};

}  // namespace stfd::cuda
