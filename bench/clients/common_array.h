#pragma once

#include <cstdint>

#include "bench/harness/cuda_owners.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// Memory of this process that the daemon borrows, so that stfd and its peer use the same bytes.
// The host back end has no peers and cannot borrow, so there it is the daemon's.
template <typename T>
class CommonArray {
 public:
  CommonArray(Client& client, const Extents& shape) {
    if (client.backend() == "cuda") memory_ = AllocateOnDevice<T>(shape.count());
    array_ = memory_ ? client.borrow(memory_.get(), shape) : client.zeros<T>(shape);
  }

  T* address() const { return memory_.get(); }
  const Array<T>& array() const { return array_; }

 private:
  CudaMemory<T> memory_{nullptr, &cudaFree};
  Array<T> array_;
};

}  // namespace stfd::bench
