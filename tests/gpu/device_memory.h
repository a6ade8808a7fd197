// The test process's own CUDA memory. All of it throws std::runtime_error if CUDA fails.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string>
#include <vector>

#include "posix/unique_fd.h"
#include "stfd/client.h"

namespace stfd::test {

void Check(cudaError_t result, std::source_location where = std::source_location::current());

// Of this process's current device, as nvidia-smi prints it.
std::string DeviceUuid();

// Returns once the values are on the device.
void Upload(const std::vector<int32_t>& values, int32_t* to);
std::vector<int32_t> Download(const int32_t* from, size_t count);

// From cudaMalloc.
class MallocBlock {
 public:
  explicit MallocBlock(const std::vector<int32_t>& values);
  MallocBlock(const MallocBlock&) = delete;
  MallocBlock& operator=(const MallocBlock&) = delete;
  ~MallocBlock();

  int32_t* data() const { return data_; }
  std::vector<int32_t> values() const { return Download(data_, count_); }
  IpcMemory Export() const;

 private:
  int32_t* data_ = nullptr;
  size_t count_;
};

// The smallest allocation of cuMemCreate, mapped.
class VmmBlock {
 public:
  // `values` are for its start.
  explicit VmmBlock(const std::vector<int32_t>& values);
  VmmBlock(const VmmBlock&) = delete;
  VmmBlock& operator=(const VmmBlock&) = delete;
  ~VmmBlock();

  int32_t* data() const { return reinterpret_cast<int32_t*>(address_); }
  std::vector<int32_t> values() const { return Download(data(), count_); }
  // With a new descriptor each time, which stays open while this lives.
  VmmMemory Export();

 private:
  CUmemGenericAllocationHandle handle_ = 0;
  CUdeviceptr address_ = 0;
  size_t bytes_ = 0;
  size_t count_;
  std::vector<posix::UniqueFd> descriptors_;
};

}  // namespace stfd::test
