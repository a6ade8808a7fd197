#pragma once

#include <cstdint>

namespace stfd {

// What the daemon may do beyond running each task as a node. None changes a result.
struct Optimizations {
  bool fusion = true;
  bool batching = true;
  bool pruning = true;
  bool edge_reduction = true;
  bool early_launch = true;
  bool overlapped_patching = true;
  bool launch_thread = true;
  // How many of a program's launches end before the first three begin. With 0 a launch waits for
  // its fused kernels.
  uint32_t fuse_after = 8;
};

}  // namespace stfd
