// A cached loop while other clients connect, upload, evict and leave.
#include <chrono>
#include <cstdint>
#include <format>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "bench/clients/neighbour.h"
#include "bench/clients/users.h"
#include "bench/clients/visitor.h"
#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/sections/sections.h"
#include "client/cpp/admin.h"

namespace stfd::bench {
namespace {

// Room for six graphs, or three in each of two engines.
constexpr char kCrowdedCache[] = "2MiB";
constexpr int kVisitsThatFillCache = 6;
constexpr int kVisits = 25;
constexpr std::chrono::milliseconds kVisitPeriod(100);
constexpr std::chrono::seconds kQuietWindow(1);

uint64_t Evictions(const std::string& socket) {
  uint64_t evictions = 0;
  const v1::GetCacheStatsResponse stats = get_cache_stats(socket);
  for (const auto& device : stats.devices()) evictions += device.counters().evictions();
  return evictions;
}

// Each starts on time, however long those before it take. Returns the microseconds of each.
std::vector<double> SendVisitors(const std::string& socket, User user, int count,
                                 std::chrono::milliseconds period) {
  std::vector<std::future<double>> visits;
  visits.reserve(count);
  for (Clock::time_point next = Clock::now(); std::ssize(visits) < count;) {
    visits.push_back(std::async(std::launch::async,
                                [&] { return TimeEach(1, [&] { Visit(socket, user); }).front(); }));
    std::this_thread::sleep_until(next += period);
  }
  std::vector<double> times;
  times.reserve(count);
  for (std::future<double>& visit : visits) times.push_back(visit.get());
  return times;
}

void MeasureVisits(const std::string& socket, Neighbour& loop, const Spread& alone, User user) {
  SendVisitors(socket, user, kVisitsThatFillCache, {});
  const uint64_t evictions_before = Evictions(socket);
  std::vector<double> visits;
  const Spread spread(
      loop.TimeDuring([&] { visits = SendVisitors(socket, user, kVisits, kVisitPeriod); }));
  const uint64_t evictions = Evictions(socket) - evictions_before;
  if (evictions < kVisits / 2) throw std::runtime_error("the visitors evicted too little");

  const std::string title = user ? "churn, two users" : "churn";
  const auto target = [&](double value) { return user ? std::nullopt : std::optional(value); };
  Emit({.name = title + ", p99",
        .unit = "us",
        .figure = spread.p99,
        .peer = "alone",
        .peer_figure = alone.p99,
        .score = Score::kRatio,
        .at_most = target(2),
        .note = std::format("{}; alone: {}", spread.Describe("us"), alone.Describe("us"))});
  Emit({.name = title + ", worst",
        .unit = "ms",
        .figure = spread.worst / 1000,
        .at_most = target(20),
        .note = std::format("{} visits of {:.0f} ms, {} evictions; the loop missed {} times",
                            kVisits, Median(visits) / 1000, evictions, loop.misses())});
}

}  // namespace

void MeasureChurn(const Settings& settings) {
  const support::PrivateDaemon daemon = StartOpenDaemon(settings, {"--cache-size", kCrowdedCache});
  Neighbour loop(daemon.socket());
  const Spread alone(loop.TimeDuring([] { std::this_thread::sleep_for(kQuietWindow); }));
  Attempt("one user", [&] { MeasureVisits(daemon.socket(), loop, alone, std::nullopt); });
  if (CanMeasureTwoUsers()) MeasureVisits(daemon.socket(), loop, alone, kOtherUser);
}

}  // namespace stfd::bench
