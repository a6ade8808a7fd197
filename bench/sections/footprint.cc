// The cache's estimate of its size, beside what the card and the engine really grow by.
#include <cuda_runtime_api.h>

#include <cstdint>
#include <format>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/clients/stfd_graph.h"
#include "bench/harness/check_cuda.h"
#include "bench/harness/process_usage.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "bench/work/formulas.h"
#include "client/cpp/admin.h"

namespace stfd::bench {
namespace {

struct FootprintCase {
  std::string title;
  Workload workload;
  uint32_t graphs;  // Enough that the driver's 2 MiB steps hardly show.
};

// In bytes.
struct Usage {
  double estimated = 0;
  double device = 0;  // By all processes, so the card must be otherwise idle.
  double engine = 0;
};

Usage CurrentUsage(const std::string& socket) {
  size_t free = 0;
  size_t total = 0;
  CheckCuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  Usage usage{.device = static_cast<double>(total - free),
              .engine = ResidentBytes(EnginePid(socket))};
  const v1::GetCacheStatsResponse stats = get_cache_stats(socket);
  for (const auto& device : stats.devices()) usage.estimated += static_cast<double>(device.bytes());
  return usage;
}

// The kernels Copy0, Copy1 and so on, which all do what the workload's own does. A graph that
// starts with one of them has a key of its own, but the same shape as the others.
Module CompileCopies(Client& client, const Workload& workload, uint32_t count) {
  const bool stencil = workload.has_inputs();
  std::string source;
  for (uint32_t copy = 0; copy < count; ++copy) {
    source += std::format(
        "extern \"C\" __global__ void Copy{}(unsigned* out, {}unsigned salt) {{\n"
        "  unsigned at = threadIdx.x, &x = out[at]{};\n  {}\n}}\n",
        copy, stencil ? "unsigned* l, unsigned* c, unsigned* r, " : "",
        stencil ? ", left = l[at], centre = c[at], right = r[at]" : "",
        stencil ? kStencilSource : kChainSource);
  }
  return client.compile(source);
}

void LaunchNew(const Prepared& graph) {
  const Report report = graph.launch({}, {.cache = CachePolicy::kAlways}).wait();
  if (report.cache == CacheOutcome::kInstantiated) return;
  throw std::runtime_error(
      std::format("a new graph's cache outcome was {}", name_of(report.cache)));
}

// Returns the graphs that it prepared.
std::vector<Prepared> MeasureCase(Client& client, const std::string& socket,
                                  const FootprintCase& measured) {
  const Workload& workload = measured.workload;
  const Array<uint32_t> memory = client.array(InitialValues(workload));
  const KernelOfTask usual = LoadKernel(client, workload.kernel);
  // One more than is measured, which pays for what the driver sets up only once.
  const uint32_t count = measured.graphs + 1;
  const Module copies = CompileCopies(client, workload, count);
  std::vector<Prepared> graphs;
  for (uint32_t copy = 0; copy < count; ++copy) {
    const Kernel first = copies.kernel("Copy" + std::to_string(copy));
    graphs.push_back(client.prepare(BuildGraph(
        workload, memory, [&](size_t task) { return task == 0 ? first : usual(task); })));
    // Its code and its plan are not the cache's, so they come before the measurement.
    graphs.back().launch({}, {.cache = CachePolicy::kNever}).wait();
  }

  LaunchNew(graphs.front());
  const Usage before = CurrentUsage(socket);
  for (uint32_t copy = 1; copy < count; ++copy) LaunchNew(graphs[copy]);
  const Usage after = CurrentUsage(socket);
  CheckValues(workload, 2 * count, memory.to_vector());

  const auto growth = [&](double Usage::* part) {
    return (after.*part - before.*part) / 1024 / measured.graphs;
  };
  Emit({.name = "cache estimate, " + measured.title,
        .unit = "KiB",
        .figure = growth(&Usage::estimated),
        .peer = "real growth",
        .peer_figure = growth(&Usage::device) + growth(&Usage::engine),
        .score = Score::kRatio,
        .note = std::format("device {:.0f} + engine {:.0f} KiB a graph, over {} graphs",
                            growth(&Usage::device), growth(&Usage::engine), measured.graphs)});
  return graphs;
}

}  // namespace

void MeasureFootprint(const support::PrivateDaemon& daemon) {
  Client client({.socket = daemon.socket()});
  const std::vector<FootprintCase> cases = {
      {"1 node", ChainOf(1), 256},
      {"chain of 128", ChainOf(128), 64},
      {"chain of 1,024", ChainOf(1024), 24},
      {"stencil of 128", StencilOf(128), 64},
      {"stencil of 1,024", StencilOf(1024), 24},
  };
  // Kept, or the next case would grow unseen into the memory that they free.
  std::vector<std::vector<Prepared>> kept;
  kept.reserve(cases.size());
  for (const FootprintCase& each : cases)
    kept.push_back(MeasureCase(client, daemon.socket(), each));
}

}  // namespace stfd::bench
