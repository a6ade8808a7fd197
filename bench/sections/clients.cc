// Many processes that each need a small part of the card.
#include <algorithm>
#include <format>
#include <map>

#include "bench/harness/process_usage.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/harness/team.h"
#include "bench/peers/mps.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

constexpr std::chrono::milliseconds kWindow(250);

// Medians over several windows.
class Windows {
 public:
  void Add(const Team::Window& window) {
    rates_.push_back(window.per_second);
    p99s_.push_back(Spread(window.microseconds).p99);
    cores_.push_back(window.cores);
  }
  double rate() const { return Median(rates_); }
  double p99() const { return Median(p99s_); }
  double cores() const { return Median(cores_); }

 private:
  std::vector<double> rates_, p99s_, cores_;
};

void CompareWithMps(size_t processes, Team& clients, Team& peers) {
  Windows own;
  std::map<std::string, Windows> by_way;
  for (int round = 0; round < 3; ++round) {
    own.Add(clients.Run("spin4", processes, kWindow));
    for (const std::string way : {"spin", "yield", "sleep"})
      by_way[way].Add(peers.Run("spin4/" + way, processes, kWindow));
  }
  const auto& [fastest, of_fastest] =
      *std::ranges::max_element(by_way, {}, [](const auto& way) { return way.second.rate(); });
  const auto& [steadiest, of_steadiest] =
      *std::ranges::min_element(by_way, {}, [](const auto& way) { return way.second.p99(); });
  const std::string name = std::format("{} processes, 16 x 10 us on 4 SMs", processes);
  Emit({.name = name,
        .unit = "graphs/s",
        .figure = own.rate(),
        .peer = "MPS",
        .peer_figure = of_fastest.rate(),
        .score = Score::kRatio,
        .at_least = 0.98,
        .note =
            std::format("MPS does best if its clients {}; they use {:.1f} cores, and ours {:.1f}",
                        fastest, of_fastest.cores(), own.cores())});
  Emit({.name = name + ", p99",
        .unit = "us",
        .figure = own.p99(),
        .peer = "MPS",
        .peer_figure = of_steadiest.p99(),
        .score = Score::kRatio,
        .at_most = 1.2,
        .note = std::format("MPS does best if its clients {}", steadiest)});
}

}  // namespace

void MeasureClients(const support::PrivateDaemon& daemon) {
  constexpr size_t kProcesses = 8;
  Team clients(kProcesses, {"stfd", daemon.socket()});
  Team peers(kProcesses, {"graph"});
  Windows through_stfd;
  Windows on_their_own;
  for (int round = 0; round < 5; ++round) {
    through_stfd.Add(clients.Run("spin", kProcesses, kWindow));
    on_their_own.Add(peers.Run("spin", kProcesses, kWindow));
  }
  clients.Check();
  peers.Check();
  Emit({.name = "8 processes, 16 x 10 us each",
        .unit = "graphs/s",
        .figure = through_stfd.rate(),
        .peer = "own contexts",
        .peer_figure = on_their_own.rate(),
        .score = Score::kRatio,
        .at_least = 12});
}

void MeasureAgainstMps(const support::PrivateDaemon& daemon) {
  constexpr size_t kMostProcesses = 32;
  if (!PrivateMps::IsInstalled()) return EmitSkipped("its rows need nvidia-cuda-mps-control");
  const PrivateMps mps;
  Team clients(kMostProcesses, {"owning", daemon.socket(), "1"});
  Team peers(kMostProcesses, {"graph"}, mps.options_of_clients());
  for (const size_t processes : {size_t{8}, size_t{14}, kMostProcesses})
    CompareWithMps(processes, clients, peers);
  clients.Check();
  peers.Check();
}

void MeasureCrowd(const support::PrivateDaemon& daemon) {
  constexpr size_t kProcesses = 64;
  Team clients(kProcesses, {"owning", daemon.socket(), "16"});
  clients.Run("single", kProcesses, kWindow);
  const pid_t engine = EnginePid(daemon.socket());
  const double engine_before = CpuSeconds(engine);
  const Clock::time_point start = Clock::now();
  Windows windows;
  for (int round = 0; round < 3; ++round)
    windows.Add(clients.Run("single", kProcesses, 2 * kWindow));
  const double engine_cores =
      (CpuSeconds(engine) - engine_before) * 1e6 / Microseconds(Clock::now() - start);
  clients.Check();
  Emit({.name = "64 processes, 1 task, 16 launches ahead",
        .unit = "launches/s",
        .figure = windows.rate(),
        .at_least = 250'000,
        .note = std::format("the clients use {:.1f} cores together, and the engine {:.1f}",
                            windows.cores(), engine_cores)});
}

}  // namespace stfd::bench
