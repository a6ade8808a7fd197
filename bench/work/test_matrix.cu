#include "bench/work/test_matrix.h"

#include "bench/harness/check_cuda.h"

namespace stfd::bench {
namespace {

// Keep it in step with TestMatrixSource.
__global__ void FillRows(double* a, int64_t n) {
  const int64_t i = blockIdx.x;
  for (int64_t j = threadIdx.x; j < n; j += blockDim.x)
    a[i * n + j] = i == j ? n : SignedNoise(i < j ? i * n + j : j * n + i);
}

}  // namespace

void FillTestMatrix(double* a, int64_t order, cudaStream_t stream) {
  FillRows<<<order, 256, 0, stream>>>(a, order);
  CheckCuda(cudaGetLastError(), "filling the matrix");
}

}  // namespace stfd::bench
