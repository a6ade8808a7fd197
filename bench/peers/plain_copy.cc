#include "bench/peers/plain_copy.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <stdexcept>

#include "bench/harness/check_cuda.h"

namespace stfd::bench {
namespace {

constexpr uint8_t kPattern = 0x5a;

}  // namespace

PlainCopy::PlainCopy(From from)
    : from_(from == From::kDevice ? AllocateOnDevice<uint8_t>(kBytes)
                                  : AllocatePinned<uint8_t>(kBytes)) {
  if (from == From::kDevice) {
    CheckCuda(cudaMemset(from_.get(), kPattern, kBytes), "cudaMemset");
  } else {
    std::memset(from_.get(), kPattern, kBytes);
  }
  CheckCuda(cudaMemset(to_.get(), 0, kBytes), "cudaMemset");
  CheckCuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

std::vector<double> PlainCopy::Sample(size_t count) {
  return TimeEach(count, [this] {
    CheckCuda(cudaMemcpyAsync(to_.get(), from_.get(), kBytes, cudaMemcpyDefault, stream_.get()),
              "cudaMemcpyAsync");
    CheckCuda(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
  });
}

void PlainCopy::Check() {
  if (CopyToHost(&to_[kBytes - 1], 1).front() != kPattern)
    throw std::runtime_error("its last byte did not arrive");
}

}  // namespace stfd::bench
