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

#ifdef __SANITIZE_ADDRESS__
constexpr uint32_t kSeedStride = 4;  // A trial takes several times as long.
#else
constexpr uint32_t kSeedStride = 1;
#endif

// Empty if one failed, or if too few ran to expect anything of them.
std::optional<Coverage> RunTrials(const TestDaemon& daemon, uint32_t first_seed, uint32_t seeds,
                                  TrialOptions options) {
  using enum CachePolicy;
  const uint32_t first = Setting("STFD_FIRST_SEED", first_seed);
  const uint32_t count = Setting("STFD_SEEDS", seeds);
  Coverage coverage;
  for (uint32_t seed = first; seed - first < count; seed += kSeedStride) {
    RestartWatchdog();
    std::vector<std::vector<CachePolicy>> mixes = {
        {kAuto}, {kAlways}, {kNever}, {kAlways, kNever}, {kAuto, kAlways, kNever}};
    // Pins come late, because they fill a small cache for good.
    if (options.flat && seed % seeds >= seeds * 3 / 4)
      mixes = {{kPin}, {kAuto, kAlways, kNever, kPin}};
    const auto run = [&](bool one_by_one) {
      Client client =
          daemon.Connect({.transport = seed % 3 == 0 ? Transport::kGrpc : Transport::kAuto});
      options.seed = seed;
      options.policies = mixes[seed % mixes.size()];
      options.one_by_one = one_by_one;
      return RunTrial(client, options, coverage);
    };
    if (const std::optional<std::string> failure = run(/*one_by_one=*/false)) {
      ADD_FAILURE()
          << "seed " << seed << ": "
          << run(/*one_by_one=*/true).value_or("not when repeated one by one: " + *failure);
      return std::nullopt;
    }
  }
  return count / kSeedStride >= seeds ? std::optional(coverage) : std::nullopt;
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreter) {
  // A daemon of its own, because the pins would crowd the shared one's cache.
  const TestDaemon own(backend());
  if (!RunTrials(own, 0, 40, {.flat = true, .counts_edges = true})) return;
  const v1::CacheCounters counters = get_cache_stats(own.socket()).devices().at(0).counters();
  EXPECT_GT(counters.hits(), 0U);
  EXPECT_GT(counters.updates(), 0U);
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreterInATinyCache) {
  const TestDaemon own(backend(), {"--cache-size", "2MiB"});
  if (!RunTrials(own, 1000, 20, {.flat = true, .counts_edges = true})) return;
  const v1::DeviceCacheStats cache = get_cache_stats(own.socket()).devices().at(0);
  EXPECT_GT(cache.counters().evictions(), 0U);
  EXPECT_LE(cache.bytes(), cache.budget_bytes());
}

TEST_P(SeveralDevices, RandomGraphsOfTheWholeModelMatchTheInterpreter) {
  std::vector<std::string> own_flags = flags();
  own_flags.insert(own_flags.end(), {"--cache-size", "64MiB"});
  const TestDaemon own(backend(), own_flags);
  const std::optional<Coverage> seen = RunTrials(own, peers() ? 2000 : 3000, 60, {});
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

// Each new way of fusing a graph is compiled, which takes the host back end longer.
uint32_t FusingSeeds(const std::string& backend) { return backend == "host" ? 4 : 8; }

TEST_P(Conformance, RandomGraphsMatchTheInterpreterWhenFused) {
  const TestDaemon own(backend(), {"--fuse-after", "0"});
  const auto flat = RunTrials(own, 4000, FusingSeeds(backend()), {.flat = true, .fusable = true});
  if (flat) {
    EXPECT_GT(flat->fused, flat->launches / 4);
  }
  const auto whole = RunTrials(own, 5000, FusingSeeds(backend()), {.fusable = true});
  if (!whole) return;
  EXPECT_GT(whole->fused, whole->launches / 8);
  EXPECT_GT(whole->pruned, 0);
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreterOnTwoDevicesWhileTheyAreBeingFused) {
  const TestDaemon own(backend(),
                       {"--fuse-after", "1", "--devices", backend() == "host" ? "0,1" : "0,0"});
  if (const auto seen = RunTrials(own, 6000, 12, {.fusable = true})) {
    EXPECT_GT(seen->pruned, 0);
  }
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreterWithoutOptimizations) {
  const TestDaemon own(backend(), Unoptimized());
  RunTrials(own, 4000, 8, {.flat = true, .fusable = true});
  if (const auto seen = RunTrials(own, 5000, 8, {.fusable = true})) {
    EXPECT_EQ(seen->fused + seen->pruned, 0);
  }
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreterWithoutAnyOneOptimization) {
  for (uint32_t seed = 7000; const char* off : kOptimizationSwitches) {
    SCOPED_TRACE(off);
    const TestDaemon own(backend(), {"--fuse-after", "0", off});
    RunTrials(own, seed++, 1, {.fusable = true});
  }
}

}  // namespace
}  // namespace stfd::test
