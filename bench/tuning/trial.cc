#include "bench/tuning/trial.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <stdexcept>

#include "daemon/ir/entries.h"
#include "daemon/ops/algorithms/recipes.h"

#define STFD_CUDA(function, ...) Check(function(__VA_ARGS__), #function)

namespace stfd::tuning {
namespace {

using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

void Check(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(error));
}

Event RecordEvent() {
  cudaEvent_t handle = nullptr;
  STFD_CUDA(cudaEventCreate, &handle);
  Event event(handle, &cudaEventDestroy);
  STFD_CUDA(cudaEventRecord, handle);
  return event;
}

}  // namespace

uint32_t ComputeCapability() {
  cudaDeviceProp properties{};
  STFD_CUDA(cudaGetDeviceProperties, &properties, 0);
  return properties.major * 10 + properties.minor;
}

Kernels::Kernels(const std::string& cubin) : library_(nullptr, &cudaLibraryUnload) {
  cudaLibrary_t library = nullptr;
  STFD_CUDA(cudaLibraryLoadData, &library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  library_.reset(library);
}

cudaKernel_t Kernels::Entry(uint8_t number) const {
  cudaKernel_t kernel = nullptr;
  STFD_CUDA(cudaLibraryGetKernel, &kernel, library_.get(), kPassEntries[number]);
  return kernel;
}

Trial::Memory Trial::Allocate(size_t bytes) {
  void* memory = nullptr;
  STFD_CUDA(cudaMalloc, &memory, bytes);
  return {static_cast<std::byte*>(memory), &cudaFree};
}

Trial::Memory Trial::Repeat(std::span<const std::byte> sample, size_t bytes) {
  Memory memory = Allocate(bytes);
  STFD_CUDA(cudaMemcpy, memory.get(), sample.data(), sample.size(), cudaMemcpyDefault);
  for (size_t done = sample.size(); done < bytes; done *= 2) {
    STFD_CUDA(cudaMemcpy, memory.get() + done, memory.get(), std::min(done, bytes - done),
              cudaMemcpyDefault);
  }
  return memory;
}

Trial::Trial(const Contest& contest, int64_t items, int64_t mean_run)
    : scan_(contest.Scan()),
      items_(items),
      expected_(kSampleItems * contest.value_bytes),
      result_(Allocate(items * contest.value_bytes)),
      workspace_(Allocate(algorithms::CeilDivide(items, algorithms::kLeastTileItems) *
                          algorithms::kTileStateBytes)) {
  const size_t key_bytes = contest.key_bytes, value_bytes = contest.value_bytes;
  std::vector<std::byte> keys(kSampleItems * key_bytes), values(expected_.size());
  std::mt19937_64 random(1);
  uint64_t key = 0, sum = 0;
  for (int64_t i = 0; i < kSampleItems; ++i) {
    if (random() % mean_run == 0) {
      ++key;
      sum = 0;
    }
    const uint64_t value = random();
    sum += value;
    // The low bytes come first, and wrap as the narrower type does.
    std::memcpy(&keys[i * key_bytes], &key, key_bytes);
    std::memcpy(&values[i * value_bytes], &value, value_bytes);
    std::memcpy(&expected_[i * value_bytes], &sum, value_bytes);
  }
  keys_ = Repeat(keys, items * key_bytes);
  values_ = Repeat(values, items * value_bytes);
}

void Trial::Launch(const Kernels& kernels, const algorithms::ScanTuning& tuning,
                   int64_t items) const {
  const auto address = [](const Memory& memory) {
    return reinterpret_cast<uint64_t>(memory.get());
  };
  for (const Pass& pass : algorithms::RecipeOf(scan_, items, tuning).passes) {
    PassArguments arguments{.workspace = address(workspace_),
                            .arguments = {address(keys_), address(values_), address(result_)},
                            .constants = pass.constants};
    uint64_t no_gate = 0;
    std::array<void*, 2> parameters = {&arguments, &no_gate};
    STFD_CUDA(cudaLaunchKernel, static_cast<const void*>(kernels.Entry(pass.entry)),
              dim3(pass.shape.grid[0]), dim3(pass.shape.block[0]), parameters.data(),
              pass.shape.shared_bytes, nullptr);
  }
}

bool Trial::IsRight(const Kernels& kernels, const algorithms::ScanTuning& tuning) const {
  std::vector<std::byte> found(expected_.size());
  STFD_CUDA(cudaMemset, result_.get(), 0, found.size());
  Launch(kernels, tuning, kSampleItems);
  STFD_CUDA(cudaMemcpy, found.data(), result_.get(), found.size(), cudaMemcpyDefault);
  return std::memcmp(found.data(), expected_.data(), found.size()) == 0;
}

double Trial::Seconds(const Kernels& kernels, const algorithms::ScanTuning& tuning) const {
  constexpr int kRepeats = 5;
  Launch(kernels, tuning, items_);  // The others are queued while it runs.
  const Event start = RecordEvent();
  for (int i = 0; i < kRepeats; ++i) Launch(kernels, tuning, items_);
  const Event end = RecordEvent();
  STFD_CUDA(cudaEventSynchronize, end.get());
  float milliseconds = 0;
  STFD_CUDA(cudaEventElapsedTime, &milliseconds, start.get(), end.get());
  return milliseconds / 1e3 / kRepeats;
}

}  // namespace stfd::tuning
