#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/harness/cuda_owners.h"

namespace stfd::bench {

inline double GigabytesPerSecond(double bytes, double microseconds) {
  return bytes / microseconds / 1000;
}

// One cudaMemcpyAsync to device memory, in this process: what the hardware can move.
class PlainCopy final : public Contender {
 public:
  enum class From : uint8_t { kDevice, kPinnedHost };

  static constexpr size_t kBytes = size_t{1} << 30;

  explicit PlainCopy(From from);

  std::vector<double> Sample(size_t count) override;
  void Check() override;

 private:
  CudaMemory<uint8_t> from_;
  CudaMemory<uint8_t> to_ = AllocateOnDevice<uint8_t>(kBytes);
  CudaStream stream_ = CreateStream();
};

}  // namespace stfd::bench
