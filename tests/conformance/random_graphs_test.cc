// STFD_SEEDS=N runs N seeds in each test, and STFD_FIRST_SEED=S starts at S.
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/conformance/conformance.h"
#include "tests/conformance/trial.h"

namespace stfd::test {
namespace {

uint32_t Setting(const char* name, uint32_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoul(text);
}

// Empty if one failed, or if too few ran to expect anything of them.
std::optional<Coverage> RunTrials(const TestDaemon& daemon, uint32_t first_seed, uint32_t seeds,
                                  bool flat) {
  using enum CachePolicy;
  const uint32_t first = Setting("STFD_FIRST_SEED", first_seed);
  const uint32_t count = Setting("STFD_SEEDS", seeds);
  Coverage coverage;
  for (uint32_t seed = first; seed - first < count; ++seed) {
    RestartWatchdog();
    std::vector<std::vector<CachePolicy>> mixes = {
        {kAuto}, {kAlways}, {kNever}, {kAlways, kNever}, {kAuto, kAlways, kNever}};
    // Pins come late, because they fill a small cache for good.
    if (flat && seed % seeds >= seeds * 3 / 4) mixes = {{kPin}, {kAuto, kAlways, kNever, kPin}};
    const auto run = [&](bool one_by_one) {
      Client client =
          daemon.Connect({.transport = seed % 3 == 0 ? Transport::kGrpc : Transport::kAuto});
      return RunTrial(client, {seed, mixes[seed % mixes.size()], flat, one_by_one}, coverage);
    };
    if (const std::optional<std::string> failure = run(/*one_by_one=*/false)) {
      ADD_FAILURE()
          << "seed " << seed << ": "
          << run(/*one_by_one=*/true).value_or("not when repeated one by one: " + *failure);
      return std::nullopt;
    }
  }
  return count >= seeds ? std::optional(coverage) : std::nullopt;
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreter) {
  // A daemon of its own, because the pins would crowd the shared one's cache.
  const TestDaemon own(backend());
  if (!RunTrials(own, 0, 40, /*flat=*/true)) return;
  const v1::CacheCounters counters = get_cache_stats(own.socket()).devices().at(0).counters();
  EXPECT_GT(counters.hits(), 0U);
  EXPECT_GT(counters.updates(), 0U);
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreterInATinyCache) {
  const TestDaemon own(backend(), {"--cache-size", "2MiB"});
  if (!RunTrials(own, 1000, 20, /*flat=*/true)) return;
  const v1::DeviceCacheStats cache = get_cache_stats(own.socket()).devices().at(0);
  EXPECT_GT(cache.counters().evictions(), 0U);
  EXPECT_LE(cache.bytes(), cache.budget_bytes());
}

TEST_P(SeveralDevices, RandomGraphsOfTheWholeModelMatchTheInterpreter) {
  std::vector<std::string> own_flags = flags();
  own_flags.insert(own_flags.end(), {"--cache-size", "64MiB"});
  const TestDaemon own(backend(), own_flags);
  const std::optional<Coverage> seen = RunTrials(own, peers() ? 2000 : 3000, 60, /*flat=*/false);
  if (!seen) return;
  EXPECT_GT(seen->with_transfers, seen->launches / 3);
  EXPECT_GT(seen->on_several_devices, seen->launches / 10);
  EXPECT_GT(seen->with_evictions, 10);
  EXPECT_LT(seen->over_quota, seen->launches / 6);
  EXPECT_GT(seen->native_loops, 10);
  EXPECT_GT(seen->driven_loops, 10);
  EXPECT_GT(seen->loops_of_no_rounds, 10);
  EXPECT_GT(seen->loops_at_their_bound, 10);

  const v1::DeviceCacheStats cache = get_cache_stats(own.socket()).devices().at(0);
  EXPECT_GT(cache.counters().hits(), 0U);
  EXPECT_GT(cache.counters().updates(), 0U);
  EXPECT_GT(cache.counters().evictions(), 0U);
}

}  // namespace
}  // namespace stfd::test
