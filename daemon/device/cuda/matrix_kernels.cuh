// Kernels that run beside those of cuBLAS and cuSOLVER. Part of builtins.cu.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "daemon/device/cuda/matrix_arguments.h"

namespace stfd::cuda {

template <typename T>
__device__ T LoadAs(const void* data, int64_t at, FloatKind kind) {
  if (kind == FloatKind::kFloat16) return __half2float(static_cast<const __half*>(data)[at]);
  if (kind == FloatKind::kBfloat16) {
    return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[at]);
  }
  return static_cast<const T*>(data)[at];
}

template <typename T>
__device__ void StoreAs(void* data, int64_t at, FloatKind kind, T value) {
  if (kind == FloatKind::kFloat16) {
    static_cast<__half*>(data)[at] = __float2half_rn(value);
  } else if (kind == FloatKind::kBfloat16) {
    static_cast<__nv_bfloat16*>(data)[at] = __float2bfloat16_rn(value);
  } else {
    static_cast<T*>(data)[at] = value;
  }
}

// T is the type of the sums.
template <typename T>
__device__ void MultiplyElements(const ProductArguments& p) {
  const T beta = p.beta;
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < p.count; i += threads) {
    const int64_t line = i / p.rows;
    const int64_t entry = line / p.columns;
    const int64_t row = i - line * p.rows;
    const int64_t column = line - entry * p.columns;
    const auto at = [&](const StridedMatrix& matrix, int64_t r, int64_t c) {
      return entry * matrix.batch_stride + r * matrix.row_stride + c * matrix.column_stride;
    };
    T x = 0;
#pragma unroll 2
    for (uint32_t k = 0; k < p.terms; ++k) {
      x += LoadAs<T>(p.a.data, at(p.a, row, k), p.factor_kind) *
           LoadAs<T>(p.b.data, at(p.b, k, column), p.factor_kind);
    }
    if (p.terms != 0) x *= static_cast<T>(p.alpha);
    if (beta != 0) x += beta * LoadAs<T>(p.c.data, at(p.c, row, column), p.result_kind);
    if (p.bias.data != nullptr) x += LoadAs<T>(p.bias.data, at(p.bias, row, column), p.result_kind);
    if (p.relu && x < 0) x = 0;
    if (p.gelu) {
      constexpr T kRootOfTwoOverPi = 0.7978845608028654;
      x = x / 2 * (1 + tanh(kRootOfTwoOverPi * (x + static_cast<T>(0.044715) * x * x * x)));
    }
    StoreAs(p.c.data, at(p.c, row, column), p.result_kind, x);
  }
}

// A block exchanges a tile with its mirror image, through shared memory so that all accesses are
// coalesced.
template <typename T>
__device__ void TransposeTiles(const TransposeArguments& square) {
  constexpr uint32_t kTile = TransposeArguments::kTile;
  constexpr uint32_t kLines = TransposeArguments::kThreads / kTile;
  __shared__ T tiles[2][kTile][kTile + 1];
  if (blockIdx.x < blockIdx.y) return;
  const uint32_t corners[2] = {blockIdx.x * kTile, blockIdx.y * kTile};
  const uint32_t lane = threadIdx.x % kTile;
  const auto for_each_element = [&](auto use) {
#pragma unroll
    for (uint32_t step = 0; step < 2 * kTile; step += kLines) {
      const uint32_t side = step / kTile;
      const uint32_t line = step % kTile + threadIdx.x / kTile;
      const uint32_t row = corners[side] + lane;
      const uint32_t column = corners[1 - side] + line;
      if (row < square.order && column < square.order) {
        use(static_cast<T*>(square.data)[column * square.leading + row], side, line);
      }
    }
  };
  for_each_element([&](T& x, uint32_t side, uint32_t line) { tiles[side][line][lane] = x; });
  __syncthreads();
  for_each_element([&](T& x, uint32_t side, uint32_t line) { x = tiles[1 - side][lane][line]; });
}

}  // namespace stfd::cuda

extern "C" __global__ void stfd_product(const stfd::cuda::ProductArguments product) {
  if (product.result_kind == stfd::cuda::FloatKind::kFloat64) {
    stfd::cuda::MultiplyElements<double>(product);
  } else {
    stfd::cuda::MultiplyElements<float>(product);
  }
}

extern "C" __global__ void stfd_transpose(const stfd::cuda::TransposeArguments square) {
  if (square.element_bytes == 8) {
    stfd::cuda::TransposeTiles<uint64_t>(square);
  } else {
    stfd::cuda::TransposeTiles<uint32_t>(square);
  }
}

// The violation lies across the bus, so only a failure touches it.
extern "C" __global__ void stfd_check_factor(const stfd::cuda::FactorCheckArguments check) {
  constexpr uint32_t kNone = ~0U;
  __shared__ uint32_t minor;
  const int32_t info = *check.info;
  if (threadIdx.x == 0) minor = info > 0 ? info : kNone;
  __syncthreads();
  // cuSOLVER does not promise to notice a NaN.
  for (uint32_t i = threadIdx.x; info <= 0 && i < check.order; i += blockDim.x) {
    const int64_t at = i * check.stride;
    const double x = check.element_bytes == 8 ? static_cast<const double*>(check.diagonal)[at]
                                              : static_cast<const float*>(check.diagonal)[at];
    if (!(x > 0)) atomicMin(&minor, i + 1);
  }
  __syncthreads();
  if (threadIdx.x != 0 || minor == kNone) return;
  if (*static_cast<const volatile uint64_t*>(check.violation) != 0) return;
  *reinterpret_cast<ulonglong2*>(check.violation) =
      make_ulonglong2(check.violation_head, check.rows_before + minor);
}
