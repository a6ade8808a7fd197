// Serves CUDASTF runners, named WORKLOAD/data and WORKLOAD/tokens, and its solvers, named
// poisson-SIDE/stream and poisson-SIDE/graph.
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "bench/cudastf_graph.h"
#include "bench/cudastf_solvers.h"
#include "bench/remote.h"
#include "bench/runner.h"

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
    if (const auto task = workload().varied) calls_[*task].salt = number;
    if (!graph_.Launch(calls_)) ++misses_;
  }

  std::vector<KernelCall> calls_;
  CudastfGraph graph_;
  int misses_ = 0;
};

std::unique_ptr<Contender> MakeRunner(const std::string& name) {
  if (name.starts_with("poisson-")) {
    const int side = std::stoi(name.substr(name.find('-') + 1));
    return name.ends_with("/graph") ? MakeCudastfGraphSolver(side) : MakeCudastfStreamSolver(side);
  }
  return std::make_unique<CudastfRunner>(
      WorkloadNamed(name.substr(0, name.find('/'))),
      name.ends_with("/tokens") ? Tracking::kTokens : Tracking::kLogicalData);
}

}  // namespace
}  // namespace stfd::bench

int main() { stfd::bench::ServeRunners(stfd::bench::MakeRunner); }
