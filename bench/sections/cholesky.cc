// Tile Cholesky beside cuSOLVER's own, and beside the same tiles in CUDASTF.
#include <chrono>
#include <cmath>
#include <cstdint>
#include <deque>
#include <format>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "bench/clients/stfd_factorization.h"
#include "bench/harness/race.h"
#include "bench/harness/remote.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

using TilesByOrder = std::map<int64_t, std::set<int64_t>>;

std::string StfdName(int64_t tile, Layout layout) {
  return std::format("tile {}{}", tile, layout == Layout::kByRows ? " by rows" : "");
}

std::string CudastfName(const char* back_end, int64_t tile) {
  return std::format("CUDASTF {}, tile {}", back_end, tile);
}

void EmitCholesky(int64_t order, int64_t tile, Layout layout, const Report& report,
                  const std::map<std::string, double>& times) {
  const std::string title = std::format("Cholesky of {}, {}", order, StfdName(tile, layout));
  const double stfd = times.at(StfdName(tile, layout));
  const double streams = times.at(CudastfName("stream", tile));
  const double graph = times.at(CudastfName("graph", tile));
  const double megaflops = std::pow(order, 3) / 3 / 1e6;
  Emit({.name = title,
        .unit = "TFLOP/s",
        .figure = megaflops / stfd,
        .peer = "cuSOLVER",
        .peer_figure = megaflops / times.at("cuSOLVER"),
        .score = Score::kRatio,
        .at_least = 0.9,
        .note =
            std::format("stfd {:.2f} ms ({}, {} nodes, arena of {} MiB); cuSOLVER {:.2f} ms; "
                        "CUDASTF stream {:.2f} ms; CUDASTF graph {:.2f} ms",
                        stfd / 1000, name_of(report.cache), report.nodes, report.arena_bytes >> 20,
                        times.at("cuSOLVER") / 1000, streams / 1000, graph / 1000)});
  Emit({.name = title + ", against CUDASTF",
        .unit = "ms",
        .figure = stfd / 1000,
        .peer = "CUDASTF, same tiles",
        .peer_figure = std::fmin(streams, graph) / 1000,
        .score = Score::kSpeedup,
        .at_least = 1});
}

void MeasureOrder(Client& client, int64_t order, const std::set<int64_t>& tiles,
                  const std::vector<Layout>& layouts) {
  std::map<std::string, Contender*> contenders;
  // A process for each kind of peer, because CUDASTF ends its own on any error.
  std::map<std::string, std::shared_ptr<support::Child>> processes;
  std::deque<RemoteRunner> peers;
  const auto add_peer = [&](const std::string& name, const std::string& kind, int64_t tile) {
    std::shared_ptr<support::Child>& process = processes[kind];
    if (process == nullptr) {
      process = std::make_shared<support::Child>(
          std::vector<std::string>{support::BuiltFile("bench/library_worker")});
    }
    contenders[name] = &peers.emplace_back(process, std::format("{}/{}/{}", kind, order, tile));
  };
  add_peer("cuSOLVER", "cusolver", order);

  const Array<double> storage = client.zeros<double>({order, order});
  std::map<std::string, StfdFactorization> ours;
  for (const int64_t tile : tiles) {
    for (const char* back_end : {"stream", "graph"})
      add_peer(CudastfName(back_end, tile), std::string("cudastf-") + back_end, tile);
    for (const Layout layout : layouts)
      ours.try_emplace(StfdName(tile, layout), client, storage, tile, layout);
  }
  for (auto& [name, contender] : ours) contenders[name] = &contender;

  const auto times = Race(std::format("Cholesky of {}", order), contenders,
                          std::chrono::milliseconds(350), /*min_samples=*/1);
  for (const int64_t tile : tiles) {
    for (const Layout layout : layouts)
      EmitCholesky(order, tile, layout, ours.at(StfdName(tile, layout)).report(), times);
  }
}

}  // namespace

void MeasureCholesky(const support::PrivateDaemon& daemon, const Settings& settings) {
  TilesByOrder cases = {{8192, {2048}}, {32768, {2048}}};
  std::vector<Layout> layouts = {Layout::kByColumns};
  if (settings.small) cases = {{200, {64}}};
  if (!settings.tilings.empty()) {
    cases.clear();
    for (const Tiling& tiling : settings.tilings) cases[tiling.order].insert(tiling.tile);
    layouts.push_back(Layout::kByRows);
  }
  Client client({.socket = daemon.socket()});
  for (const auto& [order, tiles] : cases) {
    Attempt(std::format("Cholesky of {}", order),
            [&] { MeasureOrder(client, order, tiles, layouts); });
  }
}

}  // namespace stfd::bench
