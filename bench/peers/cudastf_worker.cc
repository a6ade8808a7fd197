// Serves CUDASTF runners, named WORKLOAD/data, WORKLOAD/tokens and WORKLOAD/streams, and its
// solvers, named poisson-SIDE/stream and poisson-SIDE/graph.
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "bench/harness/remote.h"
#include "bench/peers/cudastf_graph.h"
#include "bench/peers/cudastf_solvers.h"
#include "bench/peers/cudastf_tasks.h"
#include "bench/work/runner.h"

namespace stfd::bench {
namespace {

using Tracking = CudastfGraph::Tracking;

class CudastfRunner final : public Runner {
 public:
  CudastfRunner(Workload work, Tracking tracking)
      : Runner(std::move(work)), calls_(MakeCalls()), graph_(workload(), memory(), tracking) {}

  void Check() override {
    Runner::Check();
    // Only the first launch may instantiate, or this is not the peer that the table names.
    if (misses_ > 1)
      throw std::runtime_error("its cache missed " + std::to_string(misses_) + " times");
  }

 private:
  void Launch(uint32_t number) override {
    workload().ForEachVaried(number, [&](size_t task, uint32_t salt) { calls_[task].salt = salt; });
    if (!graph_.Launch(calls_)) ++misses_;
  }

  std::vector<KernelCall> calls_;
  CudastfGraph graph_;
  int misses_ = 0;
};

// For workloads whose tasks read what they write.
class CudastfStreamRunner final : public Runner {
 public:
  explicit CudastfStreamRunner(Workload work) : Runner(std::move(work)), calls_(MakeCalls()) {
    std::vector<StreamTask> tasks;
    for (const Workload::Task& task : workload().tasks) {
      KernelCall& call = calls_[tasks.size()];
      tasks.push_back({task.output, {}, [&call](cudaStream_t own) { LaunchOn(own, call); }});
      for (size_t i = 0; workload().has_inputs() && i < task.inputs.size(); ++i) {
        if (workload().IsTracked(task, i)) tasks.back().reads.push_back(task.inputs[i]);
      }
    }
    run_ = RunOnCudastfStreams(workload().cells, std::move(tasks));
  }

 private:
  void Launch(uint32_t number) override {
    workload().ForEachVaried(number, [&](size_t task, uint32_t salt) { calls_[task].salt = salt; });
    run_();
  }

  std::vector<KernelCall> calls_;
  std::function<void()> run_;
};

std::unique_ptr<Contender> MakeRunner(const std::string& name) {
  if (name.starts_with("poisson-")) {
    const int side = std::stoi(name.substr(name.find('-') + 1));
    return name.ends_with("/graph") ? MakeCudastfGraphSolver(side) : MakeCudastfStreamSolver(side);
  }
  Workload workload = WorkloadNamed(name.substr(0, name.find('/')));
  if (name.ends_with("/streams")) return std::make_unique<CudastfStreamRunner>(std::move(workload));
  return std::make_unique<CudastfRunner>(
      std::move(workload), name.ends_with("/tokens") ? Tracking::kTokens : Tracking::kLogicalData);
}

}  // namespace
}  // namespace stfd::bench

int main() { stfd::bench::ServeRunners(stfd::bench::MakeRunner); }
