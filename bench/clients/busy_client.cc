#include "bench/clients/busy_client.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <deque>
#include <format>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "bench/harness/check_cuda.h"
#include "bench/harness/contender.h"
#include "bench/harness/repeat_during.h"
#include "bench/work/formulas.h"

namespace stfd::bench {
namespace {

constexpr uint32_t kStepFactor = 1664525;
constexpr int kFillingThreads = 512;  // It divides what an SM of any GPU holds.
constexpr int kWarpThreads = 32;

// Every thread stores, or the compiler could let all but one go early.
constexpr char kStepsKernel[] = R"(
extern "C" __global__ void __launch_bounds__(512, 4)
Steps(unsigned* cells, unsigned factor, long long steps) {
  unsigned x = cells[blockIdx.x];
  for (long long n = 0; n < steps; ++n) x = factor * x + 1;
  __syncthreads();
  cells[blockIdx.x] = x;
}
)";
constexpr char kStepsSource[] =
    "uint32_t y = x; for (int64_t n = 0; n < steps; ++n) y = factor * y + 1; x = y;";

int64_t BlocksInChip() {
  const auto attribute = [](cudaDeviceAttr which) {
    int value = 0;
    CheckCuda(cudaDeviceGetAttribute(&value, which, 0), "cudaDeviceGetAttribute");
    return value;
  };
  return attribute(cudaDevAttrMultiProcessorCount) *
         (attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / kFillingThreads);
}

}  // namespace

BusyClient::BusyClient(Client client, const Load& load) : client_(std::move(client)), load_(load) {
  const bool on_gpu = client_.backend() == "cuda";
  std::vector<uint32_t> initial(load.waves * (on_gpu && load.fills_chip ? BlocksInChip() : 1));
  std::iota(initial.begin(), initial.end(), 0);
  cells_ = client_.array(initial);
  Graph graph("busy");
  const Param steps = graph.param<int64_t>("steps");
  if (on_gpu) {
    graph.kernel(client_.compile(kStepsKernel).kernel("Steps"),
                 {.grid = cells_.size(), .block = load.fills_chip ? kFillingThreads : kWarpThreads},
                 {rw(cells_), kStepFactor, steps});
  } else {
    graph.map(kStepsSource, {{"x", rw(cells_)}, {"factor", kStepFactor}, {"steps", steps}});
  }
  graph_ = client_.prepare(graph);
  graph_.launch({Binding("steps", int64_t{0})}).wait();
}

Load BusyClient::Calibrate(const std::string& socket, const Load& load,
                           std::chrono::microseconds time) {
  BusyClient trial(Client({.socket = socket}), load);
  // Several times, because the time is not quite proportional and the GPU's clock rises.
  for (int pass = 0; pass < 6; ++pass) {
    const double took = std::ranges::min(TimeEach(5, [&] { trial.Launch().wait(); }));
    const double steps = static_cast<double>(trial.load_.steps) * Microseconds(time) / took;
    trial.load_.steps = std::max<int64_t>(static_cast<int64_t>(steps), 1);
  }
  trial.Check();
  return trial.load_;
}

Future BusyClient::Launch() {
  steps_ += load_.steps;
  return graph_.launch({Binding("steps", load_.steps)});
}

void BusyClient::RunDuring(size_t queued, const std::function<void()>& event) {
  std::deque<Future> unfinished;
  RepeatDuring(event, [&] {
    while (unfinished.size() < queued) unfinished.push_back(Launch());
    unfinished.front().wait();
    unfinished.pop_front();
    waves_done_ += load_.waves;
  });
  for (Future& launch : unfinished) launch.wait();
  Check();
}

double BusyClient::MeasureRate(size_t queued) {
  double rate = 0;
  RunDuring(queued, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const WorkMeter meter(*this);
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    rate = meter.WavesPerSecond();
  });
  return rate;
}

void BusyClient::Check() const {
  const Affine expected = ChainSteps(steps_);
  for (uint32_t block = 0; const uint32_t value : cells_.to_vector()) {
    if (value != expected(block))
      throw std::runtime_error(std::format("wrong result in block {} of a busy client", block));
    ++block;
  }
}

}  // namespace stfd::bench
