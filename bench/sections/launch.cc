// One client's prepared launches, beside the ways to do without a daemon.
#include <chrono>
#include <cmath>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/clients/stfd_runner.h"
#include "bench/harness/race.h"
#include "bench/harness/remote.h"
#include "bench/harness/results.h"
#include "bench/peers/cuda_runners.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

struct Shape {
  std::string workload;
  std::string title;
  Score against_graph;
  double at_most;
  std::optional<double> cudastf_speedup;
};

void MeasureShape(const Shape& shape, const std::string& socket,
                  const std::shared_ptr<support::Child>& cudastf) {
  const Workload workload = WorkloadNamed(shape.workload);
  StfdRunner ring(workload, socket, StfdRunner::Path::kRing);
  StfdRunner ordered(workload, socket, StfdRunner::Path::kStreamOrdered);
  const std::unique_ptr<Runner> graph = MakeGraphRunner(workload);
  const std::unique_ptr<Runner> stream = MakeStreamRunner(workload);
  RemoteRunner with_data(cudastf, shape.workload + "/data");
  RemoteRunner with_tokens(cudastf, shape.workload + "/tokens");
  const auto times = Race(shape.title,
                          {{"stfd", &ring},
                           {"stream-ordered", &ordered},
                           {"graph", graph.get()},
                           {"stream", stream.get()},
                           {"CUDASTF data", &with_data},
                           {"CUDASTF tokens", &with_tokens}},
                          std::chrono::milliseconds(250));

  const Report& last = ring.report();
  Emit({.name = shape.title,
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "hand-built graph",
        .peer_figure = times.at("graph"),
        .score = shape.against_graph,
        .at_most = shape.at_most,
        .note = std::format("cache {}; nodes {}, edges {}, patched {}", name_of(last.cache),
                            last.nodes, last.edges, last.nodes_patched)});
  Emit({.name = shape.title,
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "CUDASTF, cached",
        .peer_figure = std::fmin(times.at("CUDASTF data"), times.at("CUDASTF tokens")),
        .score = Score::kSpeedup,
        .at_least = shape.cudastf_speedup,
        .note =
            std::format("CUDASTF is the faster of logical data ({:.1f} us) and tokens ({:.1f} us)",
                        times.at("CUDASTF data"), times.at("CUDASTF tokens"))});
  Emit({.name = shape.title,
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "stream launches",
        .peer_figure = times.at("stream"),
        .score = Score::kSpeedup});
  Emit({.name = shape.title + ", stream-ordered",
        .unit = "us",
        .figure = times.at("stream-ordered"),
        .peer = "hand-built graph",
        .peer_figure = times.at("graph"),
        .score = Score::kExcess});
}

}  // namespace

void MeasureLaunches(const support::PrivateDaemon& daemon) {
  const auto cudastf = std::make_shared<support::Child>(
      std::vector<std::string>{support::BuiltFile("bench/cudastf_worker")});
  const std::vector<Shape> shapes = {
      {"single", "1 task", Score::kExcess, 5, std::nullopt},
      {"single_patched", "1 task, patched", Score::kExcess, 5, std::nullopt},
      {"chain", "chain of 1,024", Score::kRatio, 1.05, 3.5},
      {"stencil", "stencil of 1,024", Score::kRatio, 1.05, 15},
  };
  for (const Shape& shape : shapes) MeasureShape(shape, daemon.socket(), cudastf);
}

}  // namespace stfd::bench
