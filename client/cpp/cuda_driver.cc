#include "client/cpp/cuda_driver.h"

#include <array>
#include <cstring>
#include <string>

#include "client/cpp/cuda_api.h"

namespace stfd::detail::cuda {
namespace {

// 0 if the pointer has no such attribute.
uint64_t Attribute(CUpointer_attribute attribute, CUdeviceptr pointer) {
  uint64_t value = 0;
  return DRIVER(cuPointerGetAttribute)(&value, attribute, pointer) == CUDA_SUCCESS ? value : 0;
}

// By UUID, because the daemon may number the devices differently.
std::string DeviceOf(CUdeviceptr pointer) {
  CUdevice device = 0;
  CU(cuDeviceGet, &device,
     static_cast<int>(Attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer)));
  return UuidOf(device);
}

[[noreturn]] void CannotShare(const std::string& what) {
  throw Error(ErrorCode::kUnsupported, what +
                                           " cannot be shared with the daemon; allocate it with "
                                           "cudaMalloc, or copy it to an array of the client");
}

Exported ExportVmm(CUdeviceptr pointer) {
  CUmemGenericAllocationHandle handle = 0;
  if (DRIVER(cuMemRetainAllocationHandle)(&handle, reinterpret_cast<void*>(pointer)) !=
      CUDA_SUCCESS) {
    CannotShare("memory from this allocator");
  }
  int fd = -1;
  const CUresult result = DRIVER(cuMemExportToShareableHandle)(
      &fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  DRIVER(cuMemRelease)(handle);
  if (result != CUDA_SUCCESS)
    CannotShare("memory from cuMemCreate without CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
  posix::UniqueFd owner(fd);
  return {VmmMemory{fd, Attribute(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, pointer), DeviceOf(pointer),
                    handle},
          pointer - Attribute(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, pointer), std::move(owner)};
}

}  // namespace

Exported Export(void* pointer) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  if (Attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, address) != 0) CannotShare("managed memory");
  if (Attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) != CU_MEMORYTYPE_DEVICE) {
    throw Error(ErrorCode::kInvalidArgument,
                "the pointer is not to device memory; for host memory use host_array or a memfd");
  }
  if (Attribute(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address) != 0)
    CannotShare("memory from cudaMallocAsync");
  if (Attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, address) == 0)
    return ExportVmm(address);

  const ScopedContext scope(
      reinterpret_cast<CUcontext>(Attribute(CU_POINTER_ATTRIBUTE_CONTEXT, address)));
  CUdeviceptr base = 0;
  CUipcMemHandle handle{};
  CU(cuMemGetAddressRange, &base, nullptr, address);
  CU(cuIpcGetMemHandle, &handle, base);
  IpcMemory memory{.device = DeviceOf(address)};
  std::memcpy(memory.handle.data(), &handle, sizeof(handle));
  return {memory, address - base};
}

PinnedWords::PinnedWords(std::span<std::byte> memory, CUstream_st* stream) : host_(memory.data()) {
  const ScopedContext scope(stream);
  CUdeviceptr device = 0;
  CU(cuMemHostRegister, host_, memory.size(),
     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  CU(cuMemHostGetDevicePointer, &device, host_, 0);
  device_ = device;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver has been found by now.
PinnedWords::~PinnedWords() {
  // If the context has been reset, the registration has gone with it.
  const auto context =
      reinterpret_cast<CUcontext>(Attribute(CU_POINTER_ATTRIBUTE_CONTEXT, device_));
  if (context == nullptr) return;
  const ScopedContext scope(context);
  DRIVER(cuMemHostUnregister)(host_);
}

void PinnedWords::StoreThenWait(CUstream_st* stream, const void* store, const void* wait,
                                uint32_t value) const {
  const auto on_device = [this](const void* word) {
    return device_ + (static_cast<const std::byte*>(word) - host_);
  };
  std::array<CUstreamBatchMemOpParams, 2> steps{};
  steps[0].writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  steps[0].writeValue.address = on_device(store);
  steps[0].writeValue.value = value;
  steps[1].waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
  steps[1].waitValue.address = on_device(wait);
  steps[1].waitValue.value = value;
  steps[1].waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;  // Which compares cyclically.
  const ScopedContext scope(stream);
  CU(cuStreamBatchMemOp, stream, steps.size(), steps.data(), 0);
}

uint64_t StreamId(CUstream_st* stream) {
  const ScopedContext scope(stream);
  CUstreamCaptureStatus capture{};
  CU(cuStreamIsCapturing, stream, &capture);
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
    throw Error(ErrorCode::kUnsupported, "a launch cannot be captured into a CUDA graph");
  unsigned long long id = 0;
  CU(cuStreamGetId, stream, &id);
  return id;
}

}  // namespace stfd::detail::cuda
