// A launch without the ring, beside what gRPC and CUDA cost by themselves.
#include <chrono>
#include <cmath>
#include <format>
#include <memory>
#include <stdexcept>
#include <string>

#include "bench/clients/stfd_runner.h"
#include "bench/harness/race.h"
#include "bench/harness/results.h"
#include "bench/peers/cuda_runners.h"
#include "bench/peers/echo.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

// A server in another process, and our stream to it.
struct Echo {
  Echo(const std::string& role, const std::string& socket)
      : server({support::BuiltFile("bench/worker"), role, socket}) {
    if (!server.ReadLine()) throw std::runtime_error("the " + role + " server did not start");
    client = MakeEchoClient(socket);
  }

  support::Child server;
  std::unique_ptr<Contender> client;
};

}  // namespace

void MeasureGrpc(const support::PrivateDaemon& daemon) {
  // Beside the daemon's socket, so that they go with its folder.
  const Echo sync("sync-echo", daemon.socket() + ".sync");
  const Echo callback("callback-echo", daemon.socket() + ".callback");
  const Workload workload = WorkloadNamed("single");
  StfdRunner over_grpc(workload, daemon.socket(), StfdRunner::Path::kGrpc);
  const std::unique_ptr<Runner> graph = MakeGraphRunner(workload);

  const std::string title = "1 task over gRPC";
  const auto times = Race(title,
                          {{"stfd", &over_grpc},
                           {"graph", graph.get()},
                           {"sync echo", sync.client.get()},
                           {"callback echo", callback.client.get()}},
                          std::chrono::milliseconds(600));
  Emit({.name = title,
        .unit = "us",
        .figure = times.at("stfd"),
        .peer = "echo + graph",
        .peer_figure =
            std::fmin(times.at("sync echo"), times.at("callback echo")) + times.at("graph"),
        .score = Score::kRatio,
        .at_most = 1.3,
        .note = std::format(
            "the echo is the faster of a synchronous ({:.1f} us) and a callback server ({:.1f} us)",
            times.at("sync echo"), times.at("callback echo"))});
}

}  // namespace stfd::bench
