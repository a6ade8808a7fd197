// The CUDA driver, loaded at run time so that the daemon starts on machines without one.
#pragma once

#include <cuda.h>

#include <string_view>

#include "absl/status/status.h"
#include "daemon/ir/types.h"

#define STFD_DRIVER_FUNCTIONS(X)                 \
  X(cuCtxCreate)                                 \
  X(cuCtxEnablePeerAccess)                       \
  X(cuCtxFromGreenCtx)                           \
  X(cuCtxGetStreamPriorityRange)                 \
  X(cuCtxPopCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxSetCurrent)                             \
  X(cuDevResourceGenerateDesc)                   \
  X(cuDevSmResourceSplitByCount)                 \
  X(cuDeviceCanAccessPeer)                       \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceGetCount)                            \
  X(cuDeviceGetDevResource)                      \
  X(cuDeviceGetName)                             \
  X(cuDeviceGetUuid)                             \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuDeviceTotalMem)                            \
  X(cuDriverGetVersion)                          \
  X(cuEventCreate)                               \
  X(cuEventDestroy)                              \
  X(cuEventElapsedTime)                          \
  X(cuEventRecord)                               \
  X(cuEventSynchronize)                          \
  X(cuFuncGetAttribute)                          \
  X(cuFuncGetName)                               \
  X(cuFuncGetParamInfo)                          \
  X(cuFuncLoad)                                  \
  X(cuFuncSetAttribute)                          \
  X(cuGetErrorName)                              \
  X(cuGetErrorString)                            \
  X(cuGraphAddBatchMemOpNode)                    \
  X(cuGraphAddDependencies)                      \
  X(cuGraphAddEmptyNode)                         \
  X(cuGraphAddHostNode)                          \
  X(cuGraphAddKernelNode)                        \
  X(cuGraphAddMemcpyNode)                        \
  X(cuGraphAddMemsetNode)                        \
  X(cuGraphAddNode)                              \
  X(cuGraphConditionalHandleCreate)              \
  X(cuGraphCreate)                               \
  X(cuGraphDestroy)                              \
  X(cuGraphExecDestroy)                          \
  X(cuGraphExecKernelNodeSetParams)              \
  X(cuGraphExecMemcpyNodeSetParams)              \
  X(cuGraphExecMemsetNodeSetParams)              \
  X(cuGraphGetEdges)                             \
  X(cuGraphGetRootNodes)                         \
  X(cuGraphInstantiateWithFlags)                 \
  X(cuGraphKernelNodeGetAttribute)               \
  X(cuGraphKernelNodeGetParams)                  \
  X(cuGraphKernelNodeSetAttribute)               \
  X(cuGraphLaunch)                               \
  X(cuGraphMemcpyNodeGetParams)                  \
  X(cuGraphMemsetNodeGetParams)                  \
  X(cuGraphNodeGetType)                          \
  X(cuGraphNodeSetEnabled)                       \
  X(cuGreenCtxCreate)                            \
  X(cuGreenCtxStreamCreate)                      \
  X(cuInit)                                      \
  X(cuIpcCloseMemHandle)                         \
  X(cuIpcOpenMemHandle)                          \
  X(cuKernelGetFunction)                         \
  X(cuLaunchHostFunc)                            \
  X(cuLaunchKernelEx)                            \
  X(cuLinkAddData)                               \
  X(cuLinkComplete)                              \
  X(cuLinkCreate)                                \
  X(cuLinkDestroy)                               \
  X(cuMemAddressFree)                            \
  X(cuMemAddressReserve)                         \
  X(cuMemAlloc)                                  \
  X(cuMemFree)                                   \
  X(cuMemCreate)                                 \
  X(cuMemExportToShareableHandle)                \
  X(cuMemFreeHost)                               \
  X(cuMemGetAddressRange)                        \
  X(cuMemGetAllocationPropertiesFromHandle)      \
  X(cuMemGetInfo)                                \
  X(cuMemHostAlloc)                              \
  X(cuMemHostRegister)                           \
  X(cuMemHostUnregister)                         \
  X(cuMemImportFromShareableHandle)              \
  X(cuMemMap)                                    \
  X(cuMemRelease)                                \
  X(cuMemRetainAllocationHandle)                 \
  X(cuMemSetAccess)                              \
  X(cuMemUnmap)                                  \
  X(cuMemcpyAsync)                               \
  X(cuMemsetD16Async)                            \
  X(cuMemsetD32Async)                            \
  X(cuMemsetD8Async)                             \
  X(cuModuleEnumerateFunctions)                  \
  X(cuModuleGetFunctionCount)                    \
  X(cuModuleGetGlobal)                           \
  X(cuModuleLoadDataEx)                          \
  X(cuModuleUnload)                              \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuOccupancyMaxActiveClusters)                \
  X(cuPointerGetAttribute)                       \
  X(cuStreamBeginCapture)                        \
  X(cuStreamCreateWithPriority)                  \
  X(cuStreamDestroy)                             \
  X(cuStreamEndCapture)                          \
  X(cuStreamQuery)                               \
  X(cuStreamSynchronize)                         \
  X(cuStreamWaitEvent)                           \
  X(cuStreamWaitValue32)                         \
  X(cuStreamWriteValue64)

namespace stfd::cuda {

// cuda.h renames some functions by macro; the members and the symbols follow it.
struct Driver {
#define STFD_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  STFD_DRIVER_FUNCTIONS(STFD_DECLARE)
#undef STFD_DECLARE
};

// The kernel at its end may start before the other has ended, and waits for that by itself.
inline constexpr CUgraphEdgeData kEarlyEdge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};

// Loads and initialises the driver, or says what is missing.
absl::Status LoadDriver();

// Valid once LoadDriver has succeeded.
const Driver& Api();

absl::Status ErrorFrom(CUresult result, std::string_view call);

inline absl::Status ToStatus(CUresult result, std::string_view call) {
  return result == CUDA_SUCCESS ? absl::OkStatus() : ErrorFrom(result, call);
}

// One device's context. Cheap to copy; it lasts as long as the process.
struct Context {
  // The SMs that work of any priority may use.
  struct Unreserved {
    int sms = 0;
    // Null unless others are reserved.
    CUgreenCtx green = nullptr;
    CUcontext handle = nullptr;
    CUstream stream = nullptr;  // To ask what fits there.
  };

  CUdevice device = 0;
  CUcontext handle = nullptr;
  Place place = 0;
  Unreserved unreserved;

  // Every entry point of the back end calls this first, because any thread may call it.
  void MakeCurrent() const;
  int Attribute(CUdevice_attribute attribute) const;
  bool HasEarlyLaunch() const { return ComputeCapability() >= 90; }
  int ComputeCapability() const;
};

}  // namespace stfd::cuda

// Calls the driver. The result is an absl::Status that names the call.
#define CU(name, ...) ::stfd::cuda::ToStatus(::stfd::cuda::Api().name(__VA_ARGS__), #name)
