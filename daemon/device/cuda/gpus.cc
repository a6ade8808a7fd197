#include "daemon/device/cuda/gpus.h"

#include <array>
#include <string>

#include "daemon/base/errors.h"
#include "posix/gpu_uuid.h"

namespace stfd::cuda {
namespace {

absl::StatusOr<DeviceInfo> Describe(int ordinal) {
  Context context;
  RETURN_IF_ERROR(CU(cuDeviceGet, &context.device, ordinal));
  std::array<char, 256> name{};
  CUuuid uuid{};
  size_t memory_bytes = 0;
  RETURN_IF_ERROR(CU(cuDeviceGetName, name.data(), name.size() - 1, context.device));
  RETURN_IF_ERROR(CU(cuDeviceGetUuid, &uuid, context.device));
  RETURN_IF_ERROR(CU(cuDeviceTotalMem, &memory_bytes, context.device));
  return DeviceInfo{posix::GpuUuid(uuid.bytes), name.data(), memory_bytes,
                    static_cast<uint32_t>(context.ComputeCapability())};
}

// It can fail although the GPUs can reach each other: without a switch, a GPU has at most 8 peers.
bool EnableAccess(Context from, Context to) {
  int possible = 0;
  Api().cuDeviceCanAccessPeer(&possible, from.device, to.device);
  if (possible == 0) return false;
  from.MakeCurrent();
  const CUresult result = Api().cuCtxEnablePeerAccess(to.handle, 0);
  return result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

}  // namespace

absl::StatusOr<std::vector<DeviceInfo>> VisibleGpus() {
  RETURN_IF_ERROR(LoadDriver());
  int count = 0;
  RETURN_IF_ERROR(CU(cuDeviceGetCount, &count));
  if (count == 0) return Fail(ErrorKind::kUnavailable, "no GPU is visible");
  std::vector<DeviceInfo> gpus(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    ASSIGN_OR_RETURN(gpus[ordinal], Describe(ordinal));
  }
  return gpus;
}

absl::StatusOr<Context> OpenContext(const Choice& choice, Place place) {
  Context context{.place = place};
  RETURN_IF_ERROR(CU(cuDeviceGet, &context.device, static_cast<int>(choice.index)));
  if (!choice.repeated) {
    RETURN_IF_ERROR(CU(cuDevicePrimaryCtxRetain, &context.handle, context.device));
    return context;
  }
  RETURN_IF_ERROR(CU(cuCtxCreate, &context.handle, nullptr, 0, context.device));
  // Creating it has made it current, behind the back of Context::MakeCurrent.
  CUcontext popped = nullptr;
  RETURN_IF_ERROR(CU(cuCtxPopCurrent, &popped));
  return context;
}

// The driver copies between two contexts of one GPU unasked, and refuses to enable their access.
bool MakePeers(Context a, Context b) {
  return a.device == b.device || (EnableAccess(a, b) && EnableAccess(b, a));
}

}  // namespace stfd::cuda
