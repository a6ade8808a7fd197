#include "tests/gpu/device_memory.h"

#include <cstring>
#include <stdexcept>
#include <string_view>

#include "gtest/gtest.h"

namespace stfd::test {
namespace {

// Through the runtime, so that the test also starts where there is no driver.
void* EntryPoint(const char* name) {
  constexpr unsigned kApiVersion = 12000;
  void* function = nullptr;
  Check(cudaGetDriverEntryPointByVersion(name, &function, kApiVersion, cudaEnableDefault, nullptr));
  if (function == nullptr) throw std::runtime_error(std::string("the driver has no ") + name);
  return function;
}

void CheckDriver(CUresult result, const std::string& name) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(name + " failed with " + std::to_string(result));
}

#define STFD_DRIVER(name, ...) \
  CheckDriver(reinterpret_cast<decltype(&(name))>(EntryPoint(#name))(__VA_ARGS__), #name)

int CurrentDevice() {
  int device = 0;
  Check(cudaGetDevice(&device));
  Check(cudaSetDevice(device));  // Makes its context.
  return device;
}

}  // namespace

void Check(cudaError_t result, std::source_location where) {
  if (result == cudaSuccess) return;
  throw std::runtime_error(std::string(where.file_name()) + ":" + std::to_string(where.line()) +
                           ": " + cudaGetErrorName(result));
}

std::string DeviceUuid() {
  constexpr std::string_view kDigits = "0123456789abcdef";
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, CurrentDevice()));
  std::string text = "GPU";
  for (int i = 0; const unsigned char byte : properties.uuid.bytes) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
    ++i;
  }
  return text;
}

void Upload(const std::vector<int32_t>& values, int32_t* to) {
  Check(cudaMemcpy(to, values.data(), values.size() * sizeof(int32_t), cudaMemcpyHostToDevice));
  Check(cudaStreamSynchronize(nullptr));  // cudaMemcpy returns once it has staged them.
}

std::vector<int32_t> Download(const int32_t* from, size_t count) {
  std::vector<int32_t> values(count);
  Check(cudaMemcpy(values.data(), from, count * sizeof(int32_t), cudaMemcpyDeviceToHost));
  return values;
}

MallocBlock::MallocBlock(const std::vector<int32_t>& values) : count_(values.size()) {
  Check(cudaMalloc(reinterpret_cast<void**>(&data_), count_ * sizeof(int32_t)));
  Upload(values, data_);
}

MallocBlock::~MallocBlock() { cudaFree(data_); }

IpcMemory MallocBlock::Export() const {
  cudaIpcMemHandle_t handle{};
  Check(cudaIpcGetMemHandle(&handle, data_));
  IpcMemory memory{.device = DeviceUuid()};
  static_assert(sizeof(handle) == sizeof(memory.handle));
  std::memcpy(memory.handle.data(), &handle, sizeof(handle));
  return memory;
}

VmmBlock::VmmBlock(const std::vector<int32_t>& values) : count_(values.size()) {
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, CurrentDevice()};
  const CUmemAllocationProp properties{
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = location};
  const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  STFD_DRIVER(cuMemGetAllocationGranularity, &bytes_, &properties,
              CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  STFD_DRIVER(cuMemCreate, &handle_, bytes_, &properties, 0);
  STFD_DRIVER(cuMemAddressReserve, &address_, bytes_, 0, 0, 0);
  STFD_DRIVER(cuMemMap, address_, bytes_, 0, handle_, 0);
  STFD_DRIVER(cuMemSetAccess, address_, bytes_, &access, 1);
  Upload(values, data());
}

VmmBlock::~VmmBlock() {
  try {
    STFD_DRIVER(cuMemUnmap, address_, bytes_);
    STFD_DRIVER(cuMemAddressFree, address_, bytes_);
    STFD_DRIVER(cuMemRelease, handle_);
  } catch (const std::runtime_error& error) {
    ADD_FAILURE() << error.what();
  }
}

VmmMemory VmmBlock::Export() {
  int fd = -1;
  STFD_DRIVER(cuMemExportToShareableHandle, &fd, handle_, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
              0);
  descriptors_.emplace_back(fd);
  return {.fd = fd, .allocation_bytes = bytes_, .device = DeviceUuid(), .allocation_key = address_};
}

}  // namespace stfd::test
