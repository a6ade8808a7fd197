#include "client/cpp/cuda_memory.h"

#include <optional>

#include "absl/cleanup/cleanup.h"
#include "client/cpp/cuda_api.h"
#include "stfd/error.h"

namespace stfd::detail::cuda {
namespace {

int CountGpus() {
  int count = 0;
  if (HasDriver() && DRIVER(cuInit)(0) == CUDA_SUCCESS) CU(cuDeviceGetCount, &count);
  return count;
}

CUdevice GpuAt(int ordinal) {
  CUdevice gpu = 0;
  CU(cuDeviceGet, &gpu, ordinal);
  return gpu;
}

std::optional<CUdevice> FindGpu(const std::string& uuid) {
  for (int ordinal = 0, count = CountGpus(); ordinal < count; ++ordinal) {
    if (const CUdevice gpu = GpuAt(ordinal); UuidOf(gpu) == uuid) return gpu;
  }
  return std::nullopt;
}

// The one that the CUDA runtime uses. It is never released, because it is slow to make again.
CUcontext PrimaryContext(CUdevice gpu) {
  CUcontext context = nullptr;
  CU(cuDevicePrimaryCtxRetain, &context, gpu);
  return context;
}

}  // namespace

std::shared_ptr<std::byte> MapDeviceMemory(int fd, uint64_t size, const std::string& uuid) {
  const std::optional<CUdevice> gpu = FindGpu(uuid);
  if (!gpu) {
    throw Error(ErrorCode::kUnsupported,
                "the memory is on " + uuid +
                    ", which this process does not see; check its driver and CUDA_VISIBLE_DEVICES");
  }
  CUcontext context = PrimaryContext(*gpu);
  const ScopedContext scope(context);
  CUmemGenericAllocationHandle handle = 0;
  CU(cuMemImportFromShareableHandle, &handle, reinterpret_cast<void*>(intptr_t{fd}),
     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const absl::Cleanup release = [&] { DRIVER(cuMemRelease)(handle); };  // The mapping holds it.

  constexpr size_t kGpuPageBytes = 2 << 20;
  CUdeviceptr address = 0;
  CU(cuMemAddressReserve, &address, size, kGpuPageBytes, 0, 0);
  std::shared_ptr<std::byte> mapping(reinterpret_cast<std::byte*>(address), [=](std::byte*) {
    const ScopedContext owner(context);
    DRIVER(cuMemUnmap)(address, size);
    DRIVER(cuMemAddressFree)(address, size);
  });
  CU(cuMemMap, address, size, 0, handle, 0);
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, *gpu},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CU(cuMemSetAccess, address, size, &access, 1);
  return mapping;
}

std::shared_ptr<void> RegisterHostMemory(std::span<std::byte> memory, const std::string& uuid) {
  if (CountGpus() == 0) return nullptr;
  CUdevice gpu = 0;
  if (DRIVER(cuCtxGetDevice)(&gpu) != CUDA_SUCCESS) gpu = FindGpu(uuid).value_or(GpuAt(0));
  CUcontext context = PrimaryContext(gpu);
  const ScopedContext scope(context);
  CU(cuMemHostRegister, memory.data(), memory.size(),
     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  std::shared_ptr<void> registration(memory.data(), [=](void* host) {
    const ScopedContext owner(context);
    DRIVER(cuMemHostUnregister)(host);
  });
  CUdeviceptr address = 0;
  CU(cuMemHostGetDevicePointer, &address, memory.data(), 0);
  if (address != reinterpret_cast<CUdeviceptr>(memory.data())) {
    throw Error(ErrorCode::kUnsupported,
                "this process's GPUs cannot reach host memory by its host address");
  }
  return registration;
}

}  // namespace stfd::detail::cuda
