#pragma once

#include <cuda_runtime_api.h>

namespace stfd::test {

// In this process: a kernel that spins for about 200 µs, and then one that stores `value`.
cudaError_t SlowFill(cudaStream_t stream, int* to, int value);

}  // namespace stfd::test
