#include "bench/peers/cub_calls.h"

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

namespace stfd::bench {
namespace {

// Keep it in step with kFillForwardSource.
struct FillForward {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return b != 0 ? b : a;
  }
};

}  // namespace

template <typename T>
CubCall CubSumByKey(const T* keys, const T* values, T* result, uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSumByKey(workspace, bytes, keys, values, result, count,
                                              cuda::std::equal_to<>(), stream);
  };
}

template <typename T>
CubCall CubFillForwardByKey(const T* keys, const T* values, T* result, uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveScanByKey(workspace, bytes, keys, values, result,
                                               FillForward(), count, cuda::std::equal_to<>(),
                                               stream);
  };
}

template CubCall CubSumByKey(const int32_t*, const int32_t*, int32_t*, uint32_t);
template CubCall CubSumByKey(const int64_t*, const int64_t*, int64_t*, uint32_t);
template CubCall CubFillForwardByKey(const int32_t*, const int32_t*, int32_t*, uint32_t);
template CubCall CubFillForwardByKey(const int64_t*, const int64_t*, int64_t*, uint32_t);

CubCall CubSum(const int32_t* values, int32_t* result, uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceReduce::Sum(workspace, bytes, values, result, count, stream);
  };
}

CubCall CubInclusiveSum(const int32_t* values, int32_t* result, uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSum(workspace, bytes, values, result, count, stream);
  };
}

CubCall CubSort(const int32_t* keys, int32_t* sorted, uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortKeys(workspace, bytes, keys, sorted, count, 0, 32, stream);
  };
}

CubCall CubSelect(const int32_t* values, const uint8_t* flags, int32_t* result, int64_t* selected,
                  uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceSelect::Flagged(workspace, bytes, values, flags, result, selected, count,
                                      stream);
  };
}

CubCall CubHistogram(const int32_t* samples, int32_t* counts, int bins, int32_t upper,
                     uint32_t count) {
  return [=](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceHistogram::HistogramEven(workspace, bytes, samples, counts, bins + 1, 0,
                                               upper, static_cast<int>(count), stream);
  };
}

}  // namespace stfd::bench
