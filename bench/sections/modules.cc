// A module that the daemon finds in its state folder after a restart, beside compiling it.
#include <cstdint>
#include <format>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

constexpr int kRestarts = 3;
constexpr uint32_t kScanThreads = 128;

// Both leave (i + 1) * SALT in x[i].
constexpr char kPlainKernel[] = R"(
extern "C" __global__ void multiples(unsigned* x) { x[threadIdx.x] = (threadIdx.x + 1) * SALT; }
)";
constexpr char kBlockScanKernel[] = R"(
#include <cub/block/block_scan.cuh>
extern "C" __global__ void multiples(unsigned* x) {
  using Scan = cub::BlockScan<unsigned, 128>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).InclusiveSum(SALT, x[threadIdx.x]);
}
)";

// Microseconds until the client has the module. Then it runs the kernel.
double TimeModule(Client& client, const char* kernel, uint32_t salt, CodeOrigin origin) {
  // This also makes sure that the engine is running.
  const Array<uint32_t> x = client.zeros<uint32_t>({kScanThreads});
  const std::string source = std::format("#define SALT {}u\n{}", salt, kernel);
  std::optional<Module> module;
  const double time = TimeEach(1, [&] { module = client.compile(source); }).front();
  if (module->origin() != origin) {
    throw std::runtime_error(origin == CodeOrigin::kCompiled
                                 ? "a new module was not compiled"
                                 : "a known module did not come from the state folder");
  }
  Graph graph("multiples");
  graph.kernel(module->kernel("multiples"), {.block = kScanThreads}, {write(x)});
  client.submit(graph).wait();
  for (uint32_t expected = 0; const uint32_t value : x.to_vector()) {
    if (value != (expected += salt)) throw std::runtime_error("the kernel's result is wrong");
  }
  return time;
}

void MeasureModule(support::PrivateDaemon& daemon, const std::string& title, const char* kernel) {
  // No cache outside the daemon may know the source from an earlier run.
  uint32_t salt = std::random_device()();
  std::vector<double> known;
  std::vector<double> compiled;
  for (int restarts = 0; restarts <= kRestarts; ++restarts) {
    if (restarts > 0) daemon.Restart();
    Client client({.socket = daemon.socket()});
    // First, so that it pays for whatever a daemon does only once.
    if (restarts > 0) known.push_back(TimeModule(client, kernel, salt, CodeOrigin::kStateFolder));
    if (restarts < kRestarts)
      compiled.push_back(TimeModule(client, kernel, ++salt, CodeOrigin::kCompiled));
  }
  Emit({.name = title,
        .unit = "ms",
        .figure = Median(known) / 1000,
        .peer = "compiling it",
        .peer_figure = Median(compiled) / 1000,
        .score = Score::kSpeedup,
        .at_least = 10});
}

}  // namespace

void MeasureModules(support::PrivateDaemon& daemon) {
  const auto measure = [&](const std::string& title, const char* kernel) {
    Attempt(title, [&] { MeasureModule(daemon, title, kernel); });
  };
  measure("known module, plain kernel", kPlainKernel);
  measure("known module, cub::BlockScan", kBlockScanKernel);
}

}  // namespace stfd::bench
