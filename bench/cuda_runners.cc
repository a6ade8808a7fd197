#include "bench/cuda_runners.h"

#include <cuda_runtime_api.h>

#include <array>
#include <utility>
#include <vector>

#include "bench/check_cuda.h"

namespace stfd::bench {
namespace {

cudaKernelNodeParams NodeParams(const KernelCall& call, std::array<void*, 5>& arguments) {
  return {.func = const_cast<void*>(call.function),
          .gridDim = dim3(call.blocks),
          .blockDim = dim3(kThreads),
          .kernelParams = arguments.data()};
}

class GraphRunner final : public Runner {
 public:
  explicit GraphRunner(Workload work)
      : Runner(std::move(work)), calls_(MakeCalls()), nodes_(calls_.size()) {
    cudaGraph_t graph = nullptr;
    CheckCuda(cudaGraphCreate(&graph, 0), "cudaGraphCreate");
    graph_.reset(graph);
    for (size_t task = 0; task < calls_.size(); ++task) AddNode(task);
    cudaGraphExec_t executable = nullptr;
    CheckCuda(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
    executable_.reset(executable);
  }

 private:
  void AddNode(size_t task) {
    std::vector<cudaGraphNode_t> before;
    for (const uint32_t from : workload().tasks[task].predecessors) before.push_back(nodes_[from]);
    auto arguments = calls_[task].Arguments();
    const cudaKernelNodeParams params = NodeParams(calls_[task], arguments);
    CheckCuda(
        cudaGraphAddKernelNode(&nodes_[task], graph_.get(), before.data(), before.size(), &params),
        "cudaGraphAddKernelNode");
  }

  void Launch(uint32_t number) override {
    if (const auto task = workload().varied) {
      calls_[*task].salt = number;
      auto arguments = calls_[*task].Arguments();
      const cudaKernelNodeParams params = NodeParams(calls_[*task], arguments);
      CheckCuda(cudaGraphExecKernelNodeSetParams(executable_.get(), nodes_[*task], &params),
                "cudaGraphExecKernelNodeSetParams");
    }
    CheckCuda(cudaGraphLaunch(executable_.get(), stream()), "cudaGraphLaunch");
    CheckCuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
  }

  std::vector<KernelCall> calls_;
  std::vector<cudaGraphNode_t> nodes_;
  std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> graph_{nullptr, &cudaGraphDestroy};
  std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> executable_{
      nullptr, &cudaGraphExecDestroy};
};

class StreamRunner final : public Runner {
 public:
  explicit StreamRunner(Workload work) : Runner(std::move(work)), calls_(MakeCalls()) {}

 private:
  void Launch(uint32_t number) override {
    if (const auto task = workload().varied) calls_[*task].salt = number;
    for (KernelCall& call : calls_) {
      CheckCuda(cudaLaunchKernel(call.function, dim3(call.blocks), dim3(kThreads),
                                 call.Arguments().data(), 0, stream()),
                "cudaLaunchKernel");
    }
    CheckCuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
  }

  std::vector<KernelCall> calls_;
};

}  // namespace

std::unique_ptr<Runner> MakeGraphRunner(Workload workload) {
  return std::make_unique<GraphRunner>(std::move(workload));
}

std::unique_ptr<Runner> MakeStreamRunner(Workload workload) {
  return std::make_unique<StreamRunner>(std::move(workload));
}

}  // namespace stfd::bench
