// A symmetric matrix of noise, whose diagonal makes it positive definite. All contenders must have
// the same one, because a GPU's power, and so its clock, depends on the data.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>

#include "bench/work/noise.h"

namespace stfd::bench {

// For the peers. It does not wait.
void FillTestMatrix(double* a, int64_t order, cudaStream_t stream);

// For a parallel_for over `a`.
inline std::string TestMatrixSource() {
  return "const int64_t n = a.extent(0), row = i;"
         "{ const int64_t i = row < j ? row * n + j : j * n + row;" +
         std::string(kNoiseSource) + "a(row, j) = row == j ? n : noise * 0x1p-31 - 1; }";
}

}  // namespace stfd::bench
