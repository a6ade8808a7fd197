// Checks and times candidates on the current GPU. Failures are thrown.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bench/tuning/candidates.h"

namespace stfd::tuning {

uint32_t ComputeCapability();

// The entry points of a candidate.
class Kernels {
 public:
  explicit Kernels(const std::string& cubin);

  cudaKernel_t Entry(uint8_t number) const;

 private:
  std::unique_ptr<CUlib_st, cudaError_t (*)(cudaLibrary_t)> library_;
};

// Random values whose keys come in runs of random length.
class Trial {
 public:
  Trial(const Contest& contest, int64_t items, int64_t mean_run);

  // Against a sum on the host.
  bool IsRight(const Kernels& kernels, const algorithms::ScanTuning& tuning) const;
  // Of a whole scan, with its pass that clears.
  double Seconds(const Kernels& kernels, const algorithms::ScanTuning& tuning) const;

 private:
  using Memory = std::unique_ptr<std::byte, cudaError_t (*)(void*)>;

  static Memory Allocate(size_t bytes);
  static Memory Repeat(std::span<const std::byte> sample, size_t bytes);
  void Launch(const Kernels& kernels, const algorithms::ScanTuning& tuning, int64_t items) const;

  algorithms::Variant scan_;
  int64_t items_;
  std::vector<std::byte> expected_;  // For the sample, which the arrays repeat.
  Memory keys_{nullptr, &cudaFree};
  Memory values_{nullptr, &cudaFree};
  Memory result_;
  Memory workspace_;
};

// What IsRight scans, and so the fewest items of a trial. No tile divides it.
inline constexpr int64_t kSampleItems = (1 << 20) + 13;

}  // namespace stfd::tuning
