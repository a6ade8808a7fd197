#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace stfd::bench {

inline void CheckCuda(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(error));
}

}  // namespace stfd::bench
