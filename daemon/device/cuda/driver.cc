#include "daemon/device/cuda/driver.h"

#include <dlfcn.h>

#include <cstdlib>

#include "daemon/base/errors.h"

namespace stfd::cuda {
namespace {

Driver loaded_driver;

constexpr const char* kDriverToInstall = "driver 580 or later, which is for CUDA 13";
static_assert(CUDA_VERSION == 13000);

absl::Status Load() {
  // Or the first library call would load all of that library's kernels. Nothing loads in the middle
  // of a launch: Device::Load and Machine::PrepareCall load every kernel that a node can have.
  setenv("CUDA_MODULE_LOADING", "LAZY", 1);
  // With the default of 8 hardware queues, streams of different clients wait for each other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  // Copies would get 32 too. That doubles the time to make a context, which is most of the time to
  // replace an engine. The price: while 8 streams' copies wait for kernels, other copies wait too.
  setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "8", 0);

  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    return Fail(ErrorKind::kUnavailable, "no NVIDIA driver is installed (", dlerror(),
                "); install ", kDriverToInstall);
  }
  const char* missing = nullptr;
#define STFD_TEXT(name) #name
#define STFD_RESOLVE(name)                                                                        \
  loaded_driver.name = reinterpret_cast<decltype(Driver::name)>(dlsym(library, STFD_TEXT(name))); \
  if (loaded_driver.name == nullptr) missing = #name;
  STFD_DRIVER_FUNCTIONS(STFD_RESOLVE)
  int version = 0;
  if (loaded_driver.cuDriverGetVersion != nullptr) loaded_driver.cuDriverGetVersion(&version);
  if (missing != nullptr || version < CUDA_VERSION) {
    return Fail(ErrorKind::kUnavailable, "the NVIDIA driver is too old: it is for CUDA ",
                version / 1000, ".", version % 1000 / 10, "; install ", kDriverToInstall);
  }
  return CU(cuInit, 0);
}

ErrorKind KindOfResult(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
      return ErrorKind::kEngineLost;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return ErrorKind::kOutOfMemory;
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
      return ErrorKind::kInvalidArgument;
    case CUDA_ERROR_NO_DEVICE:
      return ErrorKind::kUnavailable;
    default:
      return ErrorKind::kInternal;
  }
}

}  // namespace

absl::Status LoadDriver() {
  static const absl::Status kResult = Load();
  return kResult;
}

const Driver& Api() { return loaded_driver; }

absl::Status ErrorFrom(CUresult result, std::string_view call) {
  const char* name = nullptr;
  const char* text = nullptr;
  Api().cuGetErrorName(result, &name);
  Api().cuGetErrorString(result, &text);
  if (name == nullptr || text == nullptr)
    return Fail(KindOfResult(result), call, ": CUDA error ", result);
  return Fail(KindOfResult(result), call, ": ", text, " (", name, ")");
}

void Context::MakeCurrent() const {
  thread_local CUcontext current = nullptr;
  if (current != handle && Api().cuCtxSetCurrent(handle) == CUDA_SUCCESS) current = handle;
}

int Context::Attribute(CUdevice_attribute attribute) const {
  int value = 0;
  Api().cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

int Context::ComputeCapability() const {
  return 10 * Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

}  // namespace stfd::cuda
