// What the daemon takes to understand a graph that it has never seen.
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <vector>

#include "bench/clients/stfd_graph.h"
#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

struct AnalysisCase {
  std::string title;
  uint32_t tasks;
  Rows rows;
  uint32_t trials;
  std::optional<double> at_most;
};

// In microseconds a task.
struct Cost {
  double preparing = 0;
  double building = 0;
};

Cost Analyse(Client& client, const KernelOfTask& kernel, const Workload& workload) {
  const Array<uint32_t> memory = client.array(InitialValues(workload));
  const Graph graph = BuildGraph(workload, memory, kernel);
  const Clock::time_point start = Clock::now();
  const Prepared prepared = client.prepare(graph);
  const Clock::duration preparing = Clock::now() - start;
  // With no executable to instantiate, `building` is binding checks, overlap, lowering and the key.
  const Report report = prepared.launch({}, {.cache = CachePolicy::kNever}).wait();
  CheckValues(workload, 1, memory.to_vector());
  const auto tasks = static_cast<double>(workload.tasks.size());
  return {Microseconds(preparing) / tasks, Microseconds(report.building) / tasks};
}

void MeasureCase(Client& client, const KernelOfTask& kernel, const AnalysisCase& measured) {
  std::vector<double> preparing;
  std::vector<double> building;
  std::vector<double> total;
  for (uint32_t trial = 0; trial < measured.trials; ++trial) {
    // One more task each time, because the daemon remembers graphs by their content.
    const Cost cost = Analyse(client, kernel, StencilOf(measured.tasks + trial, measured.rows));
    preparing.push_back(cost.preparing);
    building.push_back(cost.building);
    total.push_back(cost.preparing + cost.building);
  }
  Emit({.name = measured.title,
        .unit = "us/task",
        .figure = Median(total),
        .at_most = measured.at_most,
        .note = std::format("prepare {:.2f} + first launch's building {:.2f} us/task",
                            Median(preparing), Median(building))});
}

}  // namespace

void MeasureAnalysis(const support::PrivateDaemon& daemon) {
  Client client({.socket = daemon.socket()});
  const KernelOfTask kernel = LoadKernel(client, KernelKind::kStencil);

  // It warms the daemon up, and keeps the tasks' code loaded for as long as it lives.
  const Workload small = StencilOf(1024);
  const Array<uint32_t> memory = client.array(InitialValues(small));
  const Prepared resident = client.prepare(BuildGraph(small, memory, kernel));
  resident.launch({}, {.cache = CachePolicy::kNever}).wait();
  CheckValues(small, 1, memory.to_vector());

  const std::vector<AnalysisCase> cases = {
      {"analysis of 10,000", 10'000, Rows::kTwo, 9, 3},
      {"analysis of 100,000", 100'000, Rows::kTwo, 5, 3},
      {"analysis of 10,000, a view each", 10'000, Rows::kOnePerStep, 5, std::nullopt},
      {"analysis of 100,000, a view each", 100'000, Rows::kOnePerStep, 3, std::nullopt},
  };
  for (const AnalysisCase& each : cases) MeasureCase(client, kernel, each);
}

}  // namespace stfd::bench
