#include "bench/harness/cub_race.h"

#include <chrono>
#include <cmath>
#include <cstddef>
#include <format>
#include <map>

#include "bench/harness/call_contender.h"
#include "bench/harness/check_cuda.h"
#include "bench/harness/cuda_graphs.h"
#include "bench/harness/cuda_owners.h"
#include "bench/harness/race.h"
#include "bench/harness/results.h"

namespace stfd::bench {
namespace {

// Holds a call's workspace, which is allocated once.
class DirectCub {
 public:
  explicit DirectCub(const CubCall& call) : call_(call) {
    CheckCuda(call_(nullptr, bytes_, stream_.get()), "sizing CUB's workspace");
    workspace_ = AllocateOnDevice<std::byte>(bytes_);
  }

  void RunOnStream() {
    Issue();
    Synchronize(stream_.get());
  }

  void RunAsGraph() {
    if (graph_ == nullptr) graph_ = Capture(stream_.get(), [this] { Issue(); });
    LaunchAndWait(graph_, stream_.get());
  }

 private:
  void Issue() { CheckCuda(call_(workspace_.get(), bytes_, stream_.get()), "CUB"); }

  const CubCall& call_;
  size_t bytes_ = 0;
  CudaStream stream_ = CreateStream();
  CudaMemory<std::byte> workspace_{nullptr, &cudaFree};
  CudaExecutable graph_{nullptr, &cudaGraphExecDestroy};
};

}  // namespace

void RaceCub(Client& client, const CubRace& race) {
  // They share the output, so each runs once more to be checked.
  const auto checked = [&race](const std::function<void()>& run) {
    return CallContender(run, [&race, run] {
      race.spoil();
      run();
      race.verify();
    });
  };
  const Prepared prepared = client.prepare(race.graph);
  Report report;
  std::optional<DirectCub> cub;
  CallContender stfd = checked([&] { report = prepared.launch().wait(); });
  CallContender stream = checked([&] { cub->RunOnStream(); });
  CallContender graph = checked([&] { cub->RunAsGraph(); });
  std::map<std::string, Contender*> contenders = {{"stfd", &stfd}};
  if (client.backend() == "cuda") {
    cub.emplace(race.call);
    contenders.insert({{"CUB on a stream", &stream}, {"CUB in a graph", &graph}});
  }
  const auto times = Race(race.title, contenders, std::chrono::milliseconds(70));

  std::string note = std::format("stfd {:.1f} us ({}, {} nodes)", times.at("stfd"),
                                 name_of(report.cache), report.nodes);
  double fastest = NAN;
  for (const auto& [name, time] : times) {
    if (name == "stfd") continue;
    note += std::format("; {} {:.1f} us", name, time);
    fastest = std::fmin(fastest, time);
  }
  Emit({.name = race.title,
        .unit = "Gitems/s",
        .figure = race.items / times.at("stfd") / 1000,
        .peer = "CUB",
        .peer_figure = race.items / fastest / 1000,
        .score = Score::kRatio,
        .at_least = race.at_least,
        .note = note});
}

}  // namespace stfd::bench
