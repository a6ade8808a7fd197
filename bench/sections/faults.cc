// One client's kernels fault, again and again, while others work or hold buffers.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <format>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "bench/clients/bystander.h"
#include "bench/clients/keepsakes.h"
#include "bench/clients/users.h"
#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/sections/sections.h"
#include "client/cpp/admin.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

// An engine that dies within 250 ms of being ready is in a crash loop, and the next starts late.
constexpr std::chrono::milliseconds kTimeBetweenFaults(300);
constexpr int kFaultsBesideOtherUser = 6;

struct FaultSource {
  const char* kind;
  const char* on_gpu;
  const char* on_host;
};

constexpr std::array<FaultSource, 3> kFaultSources = {{
    {"illegal access", "*(volatile int*)address = 1;", "*(volatile int*)address = 1;"},
    {"trap", "__trap();", "__builtin_trap();"},
    {"assert", "assert(address != 0);", "__builtin_abort();"},
}};

// A new client with a new program, because the daemon refuses one that it has convicted.
class Culprit {
 public:
  Culprit(const std::string& socket, int number)
      : source_(kFaultSources[number % kFaultSources.size()]),
        client_({.socket = socket}),
        x_(client_.zeros<int64_t>({1})) {
    Graph graph("culprit");
    graph.map(std::format("if (armed) {{ {} }} x = {};",
                          client_.backend() == "cuda" ? source_.on_gpu : source_.on_host, number),
              {{"x", write(x_)}, {"armed", graph.param<int64_t>("armed", 0)}, {"address", 0}});
    graph_ = client_.prepare(graph);
    // So that the fault follows the next launch at once.
    graph_.launch().wait();
  }

  void Fault() const {
    try {
      graph_.launch({Binding("armed", int64_t{1})}).wait();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kEngineLost) return;
      throw;
    }
    throw std::runtime_error(std::format("a faulty launch ({}) succeeded", source_.kind));
  }

 private:
  FaultSource source_;
  Client client_;
  Array<int64_t> x_;
  Prepared graph_;
};

double Milliseconds(Clock::duration time) { return Microseconds(time) / 1000; }

// One trust domain that suffers faults.
class FaultyDomain {
 public:
  explicit FaultyDomain(std::string socket)
      : socket_(std::move(socket)),
        keepsakes_(socket_),
        bystander_(Client({.socket = socket_})),
        recovered_(bystander_.AwaitGoodResult(Clock::now())) {}

  // Returns the times of the faulty launch and of the bystander's next good result.
  std::pair<Clock::time_point, Clock::time_point> CauseFault() {
    const Culprit culprit(socket_, faults_);
    std::this_thread::sleep_until(recovered_ + kTimeBetweenFaults);
    const Clock::time_point launched = Clock::now();
    ++faults_;
    culprit.Fault();
    // Only a round that begins after the culprit's error is sure to run on the new engine.
    recovered_ = bystander_.AwaitGoodResult(Clock::now());
    for (const std::string& lost : keepsakes_.FindLost()) {
      if (++lost_buffers_ <= keepsakes_.size())
        EmitFailure(std::format("after fault {}, {}", faults_, lost));
    }
    return {launched, recovered_};
  }

  void EmitCounts() {
    const Bystander::Counts counts = bystander_.counts();
    Emit({.name = "faults, wrong results",
          .figure = static_cast<double>(counts.wrong_results),
          .at_most = 0,
          .note =
              std::format("in {} faults; {} good results, {} failed commands, {} notices", faults_,
                          counts.good_results, counts.failed_commands, counts.notices)});
    Emit({.name = "faults, lost buffers",
          .figure = static_cast<double>(lost_buffers_),
          .at_most = 0,
          .note = std::format("{} buffers, each read after each fault", keepsakes_.size())});
  }

  void Check() {
    const Bystander::Counts counts = bystander_.counts();
    if (counts.wrong_results > 0) EmitFailure("the bystander got wrong results");
    int restarts = 0;
    const v1::GetStatusResponse status = get_status(socket_);
    for (const v1::EngineStatus& engine : status.engines()) restarts += engine.restarts();
    if (restarts != faults_ || counts.notices != faults_) {
      EmitFailure(std::format("{} faults led to {} new engines and {} notices", faults_, restarts,
                              counts.notices));
    }
  }

 private:
  std::string socket_;
  Keepsakes keepsakes_;
  Bystander bystander_;
  Clock::time_point recovered_;
  int faults_ = 0;
  size_t lost_buffers_ = 0;
};

void MeasureRecovery(FaultyDomain& domain, int faults) {
  std::vector<double> times;
  std::array<std::vector<double>, kFaultSources.size()> by_kind;
  Attempt("a fault", [&] {
    for (int fault = 0; fault < faults; ++fault) {
      const auto [launched, recovered] = domain.CauseFault();
      times.push_back(Milliseconds(recovered - launched));
      by_kind[fault % by_kind.size()].push_back(times.back());
    }
  });
  const Spread spread(times);
  std::string note = spread.Describe("ms");
  for (size_t kind = 0; kind < std::min(by_kind.size(), times.size()); ++kind)
    note += std::format("; {} {:.0f} ms", kFaultSources[kind].kind, Median(by_kind[kind]));
  Emit({.name = "fault to next good result, worst",
        .unit = "ms",
        .figure = spread.worst,
        .at_most = 1000,
        .note = note});
}

// Its engine lives on, so it has nothing to recover from, but it may be held up.
void MeasureOtherUsersGap(FaultyDomain& domain, const std::string& socket, int faults) {
  Bystander other(ConnectAs(kOtherUser, {.socket = socket}));
  other.AwaitGoodResult(Clock::now());
  std::vector<double> gaps;
  for (int fault = 0; fault < faults; ++fault) {
    const auto [launched, recovered] = domain.CauseFault();
    gaps.push_back(Milliseconds(other.LongestGap(launched, recovered)));
  }
  const Spread spread(gaps);
  Emit({.name = "fault, two users, longest gap",
        .unit = "ms",
        .figure = spread.worst,
        .note = spread.Describe("ms")});
  if (const Bystander::Counts counts = other.counts();
      counts.wrong_results + counts.failed_commands + counts.notices > 0) {
    EmitFailure(std::format("the other user got {} wrong results, {} errors and {} notices",
                            counts.wrong_results, counts.failed_commands, counts.notices));
  }
}

}  // namespace

void MeasureFaults(const Settings& settings) {
  const support::PrivateDaemon daemon = StartOpenDaemon(settings);
  FaultyDomain domain(daemon.socket());
  MeasureRecovery(domain, settings.faults);
  domain.EmitCounts();
  if (CanMeasureTwoUsers()) {
    const int faults = std::min(settings.faults, kFaultsBesideOtherUser);
    Attempt("two users", [&] { MeasureOtherUsersGap(domain, daemon.socket(), faults); });
  }
  domain.Check();
}

}  // namespace stfd::bench
