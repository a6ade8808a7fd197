// How short tasks can be before a runtime wastes half of the card.
#include <cmath>
#include <cstdlib>
#include <format>
#include <map>

#include "bench/clients/stfd_runner.h"
#include "bench/harness/race.h"
#include "bench/harness/remote.h"
#include "bench/harness/results.h"
#include "bench/peers/cuda_runners.h"
#include "bench/sections/sections.h"
#include "bench/work/patterns.h"

namespace stfd::bench {
namespace {

constexpr std::array<uint32_t, 6> kStepsOfTasks = {64, 192, 576, 1728, 5184, 15552};
constexpr char kOwn[] = "stfd";
constexpr char kByHand[] = "hand-built graph";
constexpr char kOnStreams[] = "plain streams";
constexpr char kCudastfStreams[] = "CUDASTF, streams";
constexpr char kCudastfGraph[] = "CUDASTF, cached graph";

// Of a task that runs alone. The difference of two lengths leaves out what a launch costs.
double MicrosecondsPerStep() {
  constexpr uint32_t kSteps = 100'000;
  const auto time = [](uint32_t steps) {
    Workload one = PatternOf("trivial", steps);
    one.tasks.resize(1);
    return Median(MakeGraphRunner(one)->Sample(31));
  };
  return (time(2 * kSteps) - time(kSteps)) / kSteps;
}

// How many tasks the card has SMs for.
double TasksAtOnce() {
  int sms = 0;
  CheckCuda(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0),
            "cudaDeviceGetAttribute");
  return static_cast<double>(sms) / kPatternBlocks;
}

// The length from which it stays at 50% or more. A launch's time is about linear in the length, so
// that is what is interpolated. If even the shortest is above, that one; if none is, not a number.
double HalfEfficientAt(const Curve& curve) {
  const auto excess = [](const std::pair<double, double>& point) {
    return point.first / point.second - 2 * point.first;
  };
  for (size_t i = curve.points.size(); i-- > 0;) {
    const auto& below = curve.points[i];
    if (below.second >= 0.5) continue;
    if (i + 1 == curve.points.size()) return NAN;
    const auto& above = curve.points[i + 1];
    return std::lerp(below.first, above.first, excess(below) / (excess(below) - excess(above)));
  }
  return curve.points.front().first;
}

void MeasurePattern(const std::string& pattern, const std::string& socket, double step_time) {
  const auto cudastf = std::make_shared<support::Child>(
      std::vector<std::string>{support::BuiltFile("bench/cudastf_worker")});
  std::map<std::string, Curve> curves;
  Row worst{.name = pattern + ", at its worst length",
            .unit = "us",
            .peer = kByHand,
            .score = Score::kRatio,
            .at_most = 1.05};
  for (const uint32_t steps : kStepsOfTasks) {
    const std::string name = std::format("{}:{}", pattern, steps);
    const Workload workload = WorkloadNamed(name);
    StfdRunner own(workload, socket, StfdRunner::Path::kRing);
    const std::unique_ptr<Runner> by_hand = MakeGraphRunner(workload);
    const std::unique_ptr<Runner> streams = MakeStreamRunner(workload);
    RemoteRunner stf_streams(cudastf, name + "/streams");
    RemoteRunner stf_graph(cudastf, name + "/tokens");
    auto times =
        Race(name, {{kOwn, &own}, {kByHand, by_hand.get()}}, std::chrono::milliseconds(40), 3);
    times.merge(Race(
        name,
        {{kOnStreams, streams.get()}, {kCudastfStreams, &stf_streams}, {kCudastfGraph, &stf_graph}},
        std::chrono::milliseconds(40), 1));
    const double length = steps * step_time;
    for (const auto& [runtime, time] : times)
      curves[runtime].points.emplace_back(length, kPatternTasks * length / TasksAtOnce() / time);
    if (!(times.at(kOwn) / times.at(kByHand) <= worst.figure / worst.peer_figure)) {
      worst.figure = times.at(kOwn);
      worst.peer_figure = times.at(kByHand);
      worst.note = std::format("tasks of {:.1f} us; {} edges", length, own.report().edges);
    }
  }
  Emit(worst);
  std::string points;
  for (auto& [runtime, curve] : curves) {
    curve.plot = pattern;
    curve.name = runtime;
    EmitCurve(curve);
    points +=
        std::format("{}{} {:.2f} us", points.empty() ? "" : "; ", runtime, HalfEfficientAt(curve));
  }
  Emit({.name = pattern + ", shortest task at 50%",
        .unit = "us",
        .figure = HalfEfficientAt(curves.at(kOwn)),
        .peer = "CUDASTF's best",
        .peer_figure = std::fmin(HalfEfficientAt(curves.at(kCudastfStreams)),
                                 HalfEfficientAt(curves.at(kCudastfGraph))),
        .score = Score::kSpeedup,
        .at_least = 3,
        .note = points});
}

}  // namespace

void MeasurePatterns(const support::PrivateDaemon& daemon) {
  // The peers get as many hardware queues as the daemon asks for.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*overwrite=*/0);
  const double step_time = MicrosecondsPerStep();
  for (const char* pattern : kPatterns)
    Attempt(pattern, [&] { MeasurePattern(pattern, daemon.socket(), step_time); });
}

}  // namespace stfd::bench
