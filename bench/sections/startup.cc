// From starting a process to its first result.
#include <format>

#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "bench/work/formulas.h"

namespace stfd::bench {
namespace {

double MillisecondsToResult(const std::string& program, const std::string& socket) {
  const std::string path = support::BuiltFile("bench/first_result/" + program);
  const Clock::time_point start = Clock::now();
  support::Child child({path}, {.environment = {"STFD_SOCKET=" + socket}});
  const std::string result = child.ReadLine().value_or("nothing");
  const double time = Microseconds(Clock::now() - start) / 1e3;
  if (result != std::to_string(ChainStep(1, 2)) || child.Wait() != 0)
    throw std::runtime_error(program + " printed " + result);
  return time;
}

double MillisecondsToLoad(const std::string& socket) {
  const std::string path = support::BuiltFile("bench/first_result/with_stfd");
  const Clock::time_point start = Clock::now();
  support::Child child({path, "tell"}, {.environment = {"STFD_SOCKET=" + socket}});
  child.ReadLine();
  const double time = Microseconds(Clock::now() - start) / 1e3;
  child.Wait();
  return time;
}

}  // namespace

void MeasureStartup(const support::PrivateDaemon& daemon) {
  MillisecondsToResult("with_stfd", daemon.socket());  // It warms the daemon.
  std::vector<double> own;
  std::vector<double> alone;
  std::vector<double> loading;
  for (int round = 0; round < 7; ++round) {
    own.push_back(MillisecondsToResult("with_stfd", daemon.socket()));
    loading.push_back(MillisecondsToLoad(daemon.socket()));
    alone.push_back(MillisecondsToResult("with_cuda", daemon.socket()));
  }
  Emit({.name = "a new process's first result",
        .unit = "ms",
        .figure = Median(own),
        .peer = "stand-alone CUDA",
        .peer_figure = Median(alone),
        .score = Score::kSpeedup,
        .at_least = 10,
        .note = std::format("{:.1f} ms of it pass before main()", Median(loading))});
}

}  // namespace stfd::bench
