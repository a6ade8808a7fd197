// Conjugate gradient with its loop on the GPU, beside CUDASTF with a test on the host.
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <format>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bench/clients/stfd_solver.h"
#include "bench/harness/race.h"
#include "bench/harness/remote.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

constexpr size_t kSolvesPerTurn = 2;

struct SolveCase {
  std::string title;
  int32_t side;
  double speedup;
  // CUDASTF's graph back end combines a reduction's partial results in one block, with a thread for
  // each. With a large shape there can be more than a block may have, and it aborts.
  bool graph_may_fail;
};

// In a process of its own, which CUDASTF ends on any error.
RemoteRunner CudastfSolver(const std::string& back_end, int32_t side) {
  return {std::make_shared<support::Child>(
              std::vector<std::string>{support::BuiltFile("bench/cudastf_worker")}),
          std::format("poisson-{}/{}", side, back_end)};
}

std::string Describe(double microseconds, double rounds) {
  return std::format("{:.2f} ms, {} rounds of {:.1f} us", microseconds / 1000, rounds,
                     microseconds / rounds);
}

void MeasureCase(Client& client, const SolveCase& measured) {
  StfdSolver stfd(client, measured.side);
  RemoteRunner stream = CudastfSolver("stream", measured.side);
  RemoteRunner graph = CudastfSolver("graph", measured.side);
  std::map<std::string, Contender*> contenders = {
      {"stfd", &stfd}, {"CUDASTF stream", &stream}, {"CUDASTF graph", &graph}};
  std::string left_out;
  try {
    if (measured.graph_may_fail) graph.Sample(1);
  } catch (const std::exception& error) {
    contenders.erase("CUDASTF graph");
    left_out = std::format("; CUDASTF graph cannot run it: {}", error.what());
  }
  const auto times =
      Race(measured.title, contenders, std::chrono::milliseconds(500), kSolvesPerTurn);

  std::string note = "stfd " + Describe(times.at("stfd"), stfd.rounds());
  double fastest = NAN;
  const auto add_peer = [&](const std::string& name, RemoteRunner& peer) {
    if (!times.contains(name) || std::isnan(times.at(name))) return;
    note += std::format("; {} {}", name, Describe(times.at(name), peer.Rounds()));
    fastest = std::fmin(fastest, times.at(name));
  };
  add_peer("CUDASTF stream", stream);
  add_peer("CUDASTF graph", graph);
  Emit({.name = measured.title,
        .unit = "ms",
        .figure = times.at("stfd") / 1000,
        .peer = "CUDASTF, test on the host",
        .peer_figure = fastest / 1000,
        .score = Score::kSpeedup,
        .at_least = measured.speedup,
        .note = note + left_out});
}

}  // namespace

void MeasureSolves(const support::PrivateDaemon& daemon) {
  Client client({.socket = daemon.socket()});
  MeasureCase(client, {"conjugate gradient, 10^4", 100, 2, false});
  MeasureCase(client, {"conjugate gradient, 10^6", 1000, 1, true});
}

}  // namespace stfd::bench
