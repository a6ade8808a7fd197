// Executable CUDA graphs for the peers.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "bench/harness/check_cuda.h"

namespace stfd::bench {

using CudaExecutable = std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)>;

inline CudaExecutable Instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  CheckCuda(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  return {executable, &cudaGraphExecDestroy};
}

// Of the work that `issue` puts into the stream.
inline CudaExecutable Capture(cudaStream_t stream, const std::function<void()>& issue) {
  CheckCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  issue();
  cudaGraph_t graph = nullptr;
  CheckCuda(cudaStreamEndCapture(stream, &graph), "cudaStreamEndCapture");
  const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> owner(graph, &cudaGraphDestroy);
  return Instantiate(graph);
}

inline void Synchronize(cudaStream_t stream) {
  CheckCuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

inline void LaunchAndWait(const CudaExecutable& executable, cudaStream_t stream) {
  CheckCuda(cudaGraphLaunch(executable.get(), stream), "cudaGraphLaunch");
  Synchronize(stream);
}

}  // namespace stfd::bench
