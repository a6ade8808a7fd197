#pragma once

#include <memory>

#include "daemon/device/cuda/builtins.h"
#include "daemon/device/cuda/captured_call.h"
#include "daemon/device/cuda/stream_pool.h"

namespace stfd::cuda {

// Turns one device's LibraryNodes into kernels. Libraries are only ever called under capture, where
// they use no memory but the node's. Thread-safe.
class LinearAlgebra {
 public:
  // How many it takes from the pool, when the first call is prepared.
  static constexpr size_t kStreams = 4;

  static std::unique_ptr<LinearAlgebra> Create(Context context, const Builtins& builtins,
                                               StreamPool& streams);
  virtual ~LinearAlgebra() = default;

  // See Machine::PrepareCall. It borrows a little of the device's memory.
  virtual absl::StatusOr<CallCost> Prepare(const LibraryCall& call, Device& device) = 0;
  // Never waits for Prepare.
  virtual absl::StatusOr<CapturedCall> Capture(const LibraryNode& node) = 0;
};

}  // namespace stfd::cuda
