// What the daemon can do that a hand-built graph does not.
#include <cmath>
#include <format>
#include <random>

#include "bench/clients/prepared_contender.h"
#include "bench/clients/stfd_runner.h"
#include "bench/harness/call_contender.h"
#include "bench/harness/cuda_graphs.h"
#include "bench/harness/race.h"
#include "bench/harness/remote.h"
#include "bench/harness/results.h"
#include "bench/peers/cuda_runners.h"
#include "bench/sections/sections.h"
#include "bench/work/formulas.h"

namespace stfd::bench {
namespace {

constexpr std::chrono::milliseconds kTimeOfEach(250);

Graph ChainOfMaps(const View<float>& input, const View<float>& output) {
  Graph graph("maps");
  Operand x = input;
  for (int index = 0; index < kMapSteps; ++index) {
    const Operand y =
        index + 1 < kMapSteps ? Operand(graph.temp<float>({input.size()})) : Operand(output);
    const double c = (index + 1) / 128.0;
    graph.map(std::vformat(kMapSources[index % 4], std::make_format_args(c)),
              {{"x", read(x)}, {"y", write(y)}});
    x = y;
  }
  return graph;
}

void MeasureFusion(const std::string& socket) {
  constexpr int64_t kCount = 1 << 20;
  std::vector<float> input(kCount);
  std::ranges::generate(input, [dice = std::mt19937(kCount)]() mutable {
    return std::normal_distribution<float>()(dice);
  });
  std::vector<float> expected = input;
  for (int index = 0; index < kMapSteps; ++index) {
    for (float& value : expected) value = MapStep(index, value);
  }
  const auto check = [&](const std::vector<float>& result) {
    if (result != expected) throw std::runtime_error("the result differs from the CPU's");
  };

  // In place after the first, and four floats to a thread, so that the peer stays in the L2 cache.
  const CudaMemory<float> x = CopyToDevice(input);
  const CudaMemory<float> y = AllocateOnDevice<float>(kCount);
  const CudaStream stream = CreateStream();
  const CudaExecutable executable = Capture(stream.get(), [&] {
    constexpr unsigned kBlock = 256;
    for (int index = 0; index < kMapSteps; ++index) {
      std::array<float*, 2> arrays = {index == 0 ? x.get() : y.get(), y.get()};
      std::array<void*, 2> arguments = {static_cast<void*>(arrays.data()),
                                        static_cast<void*>(&arrays[1])};
      CheckCuda(cudaLaunchKernel(AddressOfMap(index), dim3(kCount / 4 / kBlock), dim3(kBlock),
                                 arguments.data(), 0, stream.get()),
                "cudaLaunchKernel");
    }
  });
  CallContender by_hand([&] { LaunchAndWait(executable, stream.get()); },
                        [&] { check(CopyToHost(y.get(), kCount)); });

  Client client({.socket = socket});
  const Array<float> own_x = client.array(input);
  const Array<float> own_y = client.zeros<float>({kCount});
  PreparedContender own(client.prepare(ChainOfMaps(own_x, own_y)),
                        [&](const PreparedContender&) { check(own_y.to_vector()); });
  std::vector<double> unfused;
  const Clock::time_point start = Clock::now();
  while (own.report().fused_tasks == 0 && Clock::now() - start < std::chrono::seconds(20))
    unfused.push_back(own.Sample(1)[0]);
  const double until_fused = Microseconds(Clock::now() - start) / 1e3;

  const auto times = Race("64 maps", {{"stfd", &own}, {"graph", &by_hand}}, kTimeOfEach);
  Emit({.name = "chain of 64 maps over 2^20 floats",
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "hand-built graph",
        .peer_figure = times.at("graph"),
        .score = Score::kSpeedup,
        .at_least = 10,
        .note = std::format(
            "{} tasks fused, nodes {}; for the first {:.0f} ms a launch took {:.1f} us",
            own.report().fused_tasks, own.report().nodes, until_fused, Median(unfused))});
}

void MeasureEarlyLaunch(const std::string& socket) {
  const Workload chain = ChainOf(1024);
  StfdRunner own(chain, socket, StfdRunner::Path::kParallelFor);
  const std::unique_ptr<Runner> by_hand = MakeGraphRunner(chain);
  const auto times = Race("parallel_for", {{"stfd", &own}, {"graph", by_hand.get()}}, kTimeOfEach);
  Emit({.name = "chain of 1,024 parallel_for",
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "hand-built graph",
        .peer_figure = times.at("graph"),
        .score = Score::kRatio,
        .at_most = 0.8,
        .note = std::format("nodes {}", own.report().nodes)});
}

void MeasureRebinding(const std::string& shape, const std::string& socket,
                      const std::shared_ptr<support::Child>& cudastf) {
  const std::string name = shape + "_rebound";
  const std::string title = shape + " of 1,024, all rebound";
  StfdRunner own(WorkloadNamed(name), socket, StfdRunner::Path::kRing);
  const std::unique_ptr<Runner> by_hand = MakeGraphRunner(WorkloadNamed(name));
  RemoteRunner with_data(cudastf, name + "/data");
  RemoteRunner with_tokens(cudastf, name + "/tokens");
  const auto times = Race(
      title,
      {{"stfd", &own}, {"graph", by_hand.get()}, {"data", &with_data}, {"tokens", &with_tokens}},
      kTimeOfEach);
  Emit({.name = title,
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "patched by hand",
        .peer_figure = times.at("graph"),
        .score = Score::kRatio,
        .at_most = 1.1,
        .note = std::format("patched {}; {:.0f} us until the first node is launched",
                            own.report().nodes_patched, Microseconds(own.report().building))});
  Emit({.name = title,
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "CUDASTF, cached",
        .peer_figure = std::fmin(times.at("data"), times.at("tokens")),
        .score = Score::kSpeedup,
        .at_least = 2.4});
}

void MeasureResubmitting(const std::string& title, const Workload& workload,
                         const std::string& socket) {
  StfdRunner prepared(workload, socket, StfdRunner::Path::kRing);
  StfdRunner again(workload, socket, StfdRunner::Path::kSubmit);
  StfdRunner rebuilt(workload, socket, StfdRunner::Path::kBuildAndSubmit);
  const auto times =
      Race(title, {{"prepared", &prepared}, {"again", &again}, {"rebuilt", &rebuilt}}, kTimeOfEach);
  Row row{.name = title + ", submitted again",
          .unit = "us",
          .figure = times.at("again"),
          .peer = "prepared",
          .peer_figure = times.at("prepared"),
          .score = Score::kRatio,
          .at_most = 1.2};
  Emit(row);
  row.name = title + ", built and submitted again";
  row.figure = times.at("rebuilt");
  row.at_most.reset();
  Emit(row);
}

}  // namespace

void MeasureOptimizations(const support::PrivateDaemon& daemon) {
  const std::string& socket = daemon.socket();
  const auto cudastf = std::make_shared<support::Child>(
      std::vector<std::string>{support::BuiltFile("bench/cudastf_worker")});
  Attempt("fusion", [&] { MeasureFusion(socket); });
  Attempt("early launch", [&] { MeasureEarlyLaunch(socket); });
  for (const char* shape : {"chain", "stencil"}) MeasureRebinding(shape, socket, cudastf);
  MeasureResubmitting("chain of 128", ChainOf(128), socket);
  MeasureResubmitting("stencil of 128", StencilOf(128), socket);
}

}  // namespace stfd::bench
