#include "client/cpp/cuda_api.h"

#include <dlfcn.h>

#include "posix/gpu_uuid.h"
#include "stfd/error.h"

namespace stfd::detail::cuda {
namespace {

void* DriverLibrary() {
  static void* const kLibrary = dlopen("libcuda.so.1", RTLD_NOW);
  return kLibrary;
}

CUcontext ContextOf(CUstream stream) {
  CUcontext context = nullptr;
  CU(cuStreamGetCtx, stream, &context);
  return context;
}

}  // namespace

bool HasDriver() { return DriverLibrary() != nullptr; }

void* Symbol(const char* name) {
  void* symbol = HasDriver() ? dlsym(DriverLibrary(), name) : nullptr;
  if (symbol == nullptr)
    throw Error(ErrorCode::kUnsupported,
                "device pointers and streams need an NVIDIA driver for CUDA 13, and there is none");
  return symbol;
}

void Check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  DRIVER(cuGetErrorString)(result, &text);
  throw Error(
      result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::kOutOfMemory : ErrorCode::kInvalidArgument,
      std::string(call) + " failed in this process: " + (text != nullptr ? text : "unknown error"));
}

std::string UuidOf(CUdevice device) {
  CUuuid uuid{};
  CU(cuDeviceGetUuid, &uuid, device);
  return posix::GpuUuid(uuid.bytes);
}

ScopedContext::ScopedContext(CUcontext context)
    : pop_(DRIVER(cuCtxPopCurrent)), pushed_(DRIVER(cuCtxPushCurrent)(context) == CUDA_SUCCESS) {}

ScopedContext::ScopedContext(CUstream stream) : ScopedContext(ContextOf(stream)) {}

ScopedContext::~ScopedContext() {
  CUcontext popped = nullptr;
  if (pushed_) pop_(&popped);
}

}  // namespace stfd::detail::cuda
