#include "bench/peers/cuda_runners.h"

#include <cuda_runtime_api.h>

#include <array>
#include <utility>
#include <vector>

#include "bench/harness/check_cuda.h"

namespace stfd::bench {
namespace {

cudaKernelNodeParams NodeParams(const KernelCall& call, std::array<void*, 5>& arguments) {
  return {.func = const_cast<void*>(call.function),
          .gridDim = dim3(call.blocks),
          .blockDim = dim3(call.threads),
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
    workload().ForEachVaried(number, [&](size_t task, uint32_t salt) {
      calls_[task].salt = salt;
      auto arguments = calls_[task].Arguments();
      const cudaKernelNodeParams params = NodeParams(calls_[task], arguments);
      CheckCuda(cudaGraphExecKernelNodeSetParams(executable_.get(), nodes_[task], &params),
                "cudaGraphExecKernelNodeSetParams");
    });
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
  explicit StreamRunner(Workload work)
      : Runner(std::move(work)), calls_(MakeCalls()), events_(calls_.size()) {
    for (const Workload::Task& task : workload().tasks) {
      while (streams_.size() <= task.stream) streams_.push_back(CreateStream());
      for (const uint32_t from : task.predecessors) {
        if (workload().tasks[from].stream == task.stream || events_[from] != nullptr) continue;
        cudaEvent_t event = nullptr;
        CheckCuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
        events_[from].reset(event, &cudaEventDestroy);
      }
    }
  }

 private:
  void Launch(uint32_t number) override {
    workload().ForEachVaried(number, [&](size_t task, uint32_t salt) { calls_[task].salt = salt; });
    for (size_t index = 0; index < calls_.size(); ++index) {
      const Workload::Task& task = workload().tasks[index];
      cudaStream_t own = streams_[task.stream].get();
      for (const uint32_t from : task.predecessors) {
        if (workload().tasks[from].stream != task.stream)
          CheckCuda(cudaStreamWaitEvent(own, events_[from].get()), "cudaStreamWaitEvent");
      }
      LaunchOn(own, calls_[index]);
      if (events_[index] != nullptr)
        CheckCuda(cudaEventRecord(events_[index].get(), own), "cudaEventRecord");
    }
    for (const CudaStream& each : streams_)
      CheckCuda(cudaStreamSynchronize(each.get()), "cudaStreamSynchronize");
  }

  std::vector<KernelCall> calls_;
  std::vector<CudaStream> streams_;
  std::vector<std::shared_ptr<CUevent_st>> events_;  // By task, if another stream waits for it.
};

}  // namespace

std::unique_ptr<Runner> MakeGraphRunner(Workload workload) {
  return std::make_unique<GraphRunner>(std::move(workload));
}

std::unique_ptr<Runner> MakeStreamRunner(Workload workload) {
  return std::make_unique<StreamRunner>(std::move(workload));
}

}  // namespace stfd::bench
