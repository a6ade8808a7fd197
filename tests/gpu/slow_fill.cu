#include "tests/gpu/slow_fill.h"

namespace stfd::test {
namespace {

__global__ void Spin() {
  for (const long long start = clock64(); clock64() - start < 400'000;) {
  }
}

__global__ void Store(int* to, int value) { *to = value; }

}  // namespace

cudaError_t SlowFill(cudaStream_t stream, int* to, int value) {
  Spin<<<1, 1, 0, stream>>>();
  Store<<<1, 1, 0, stream>>>(to, value);
  return cudaGetLastError();
}

}  // namespace stfd::test
