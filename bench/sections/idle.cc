// What the daemon costs after use, while a client stays connected and does nothing.
#include <chrono>
#include <cstdint>
#include <format>
#include <thread>

#include "bench/clients/stfd_graph.h"
#include "bench/harness/contender.h"
#include "bench/harness/process_usage.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

constexpr uint32_t kLaunches = 200;
constexpr std::chrono::milliseconds kSettlingTime(250);
// Long enough that a clock tick is a quarter of the target.
constexpr std::chrono::seconds kIdleTime(4);

}  // namespace

void MeasureIdle(const support::PrivateDaemon& daemon) {
  Client client({.socket = daemon.socket()});
  const Workload workload = WorkloadNamed("stencil");
  const Array<uint32_t> memory = client.array(InitialValues(workload));
  const Prepared graph =
      client.prepare(BuildGraph(workload, memory, LoadKernel(client, workload.kernel)));
  Salts salts(workload);
  for (uint32_t launch = 0; launch < kLaunches; ++launch) graph.launch(salts.Of(launch)).wait();
  CheckValues(workload, kLaunches, memory.to_vector());

  const pid_t engine = EnginePid(daemon.socket());
  std::this_thread::sleep_for(kSettlingTime);
  const Clock::time_point start = Clock::now();
  const double front_before = CpuSeconds(daemon.pid());
  const double engine_before = CpuSeconds(engine);
  std::this_thread::sleep_for(kIdleTime);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const double front_percent = 100 * (CpuSeconds(daemon.pid()) - front_before) / seconds;
  const double engine_percent = 100 * (CpuSeconds(engine) - engine_before) / seconds;

  Emit({.name = "idle, share of a core",
        .unit = "%",
        .figure = front_percent + engine_percent,
        .at_most = 1,
        .note = std::format("front {:.2f} + engine {:.2f} % over {:.0f} s", front_percent,
                            engine_percent, seconds)});
  Emit({.name = "idle, the front's memory",
        .unit = "MiB",
        .figure = ResidentBytes(daemon.pid()) / kMebibyte,
        .at_most = 100,
        .note = std::format("the engine has {:.0f} MiB", ResidentBytes(engine) / kMebibyte)});
}

}  // namespace stfd::bench
