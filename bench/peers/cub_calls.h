// CUB's device algorithms, compiled ahead of time. All counts have 32 bits, with which CUB is
// fastest.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace stfd::bench {

// As in CUB, a call without a workspace only says how many bytes it needs.
using CubCall = std::function<cudaError_t(void* workspace, size_t& bytes, cudaStream_t stream)>;

// Carries the last value that is not zero forward. It is associative, but not commutative.
inline constexpr char kFillForwardSource[] = "b != 0 ? b : a";

// These two are inclusive, and exist for int32_t and int64_t.
template <typename T>
CubCall CubSumByKey(const T* keys, const T* values, T* result, uint32_t count);
template <typename T>
CubCall CubFillForwardByKey(const T* keys, const T* values, T* result, uint32_t count);

CubCall CubSum(const int32_t* values, int32_t* result, uint32_t count);
CubCall CubInclusiveSum(const int32_t* values, int32_t* result, uint32_t count);
CubCall CubSort(const int32_t* keys, int32_t* sorted, uint32_t count);
CubCall CubSelect(const int32_t* values, const uint8_t* flags, int32_t* result, int64_t* selected,
                  uint32_t count);
// The bins divide the range from 0 to `upper` evenly.
CubCall CubHistogram(const int32_t* samples, int32_t* counts, int bins, int32_t upper,
                     uint32_t count);

}  // namespace stfd::bench
