// Owners of memory and streams of the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "bench/harness/check_cuda.h"

namespace stfd::bench {

template <typename T>
using CudaMemory = std::unique_ptr<T[], cudaError_t (*)(void*)>;
using CudaStream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

template <typename T>
CudaMemory<T> AllocateOnDevice(size_t count) {
  void* memory = nullptr;
  CheckCuda(cudaMalloc(&memory, count * sizeof(T)), "cudaMalloc");
  return {static_cast<T*>(memory), &cudaFree};
}

template <typename T>
CudaMemory<T> AllocatePinned(size_t count) {
  void* memory = nullptr;
  CheckCuda(cudaMallocHost(&memory, count * sizeof(T)), "cudaMallocHost");
  return {static_cast<T*>(memory), &cudaFreeHost};
}

template <typename T>
CudaMemory<T> CopyToDevice(const std::vector<T>& values) {
  CudaMemory<T> memory = AllocateOnDevice<T>(values.size());
  CheckCuda(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(T), cudaMemcpyDefault),
            "cudaMemcpy");
  // A copy from pageable memory may return before the device has the bytes.
  CheckCuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  return memory;
}

template <typename T>
std::vector<T> CopyToHost(const T* memory, size_t count) {
  std::vector<T> values(count);
  CheckCuda(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDefault), "cudaMemcpy");
  return values;
}

inline CudaStream CreateStream() {
  cudaStream_t stream = nullptr;
  CheckCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return {stream, &cudaStreamDestroy};
}

}  // namespace stfd::bench
