#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/device/cuda/driver.h"

namespace stfd::cuda {

// One context's streams. Creating a stream can wait for a running kernel, so they are made ahead.
// Thread-safe.
class StreamPool {
 public:
  static absl::StatusOr<std::unique_ptr<StreamPool>> Create(Context context, size_t streams);
  explicit StreamPool(Context context) : context_(context) {}
  ~StreamPool();

  // It lasts as long as the pool. Makes a new one only once all are taken.
  absl::StatusOr<CUstream> Take();

 private:
  absl::Status Grow();

  const Context context_;
  std::mutex mutex_;
  std::vector<CUstream> streams_;
  size_t taken_ = 0;
};

}  // namespace stfd::cuda
