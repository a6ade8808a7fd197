#include <algorithm>
#include <source_location>
#include <string>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

// Holds about four chains. A fused one would be another entry, at a time that no test knows.
const std::vector<std::string> kSmallCache = {"--cache-size", "1100KiB", "--no-fusion"};

// A prepared graph and its data. All chains take equal room in the cache, and chains of different
// patterns have different structures.
class Chain {
 public:
  static constexpr int kTasks = 10;

  Chain(Client& client, int pattern) : pattern_(pattern), x_(client.zeros<uint32_t>({1})) {
    Graph graph("chain");
    const Param first = graph.param<uint32_t>("first");
    for (int task = 0; task < kTasks; ++task) {
      graph.map(Triples(task) ? "x = 3 * x + a;" : "x = 5 * x + a;",
                {{"x", rw(x_)}, {"a", task == 0 ? Argument(first) : Argument(1U)}});
    }
    prepared_ = client.prepare(graph);
  }

  // Checks the result, and returns the outcome with its reason, such as "bypassed policy".
  std::string Launch(CachePolicy policy = CachePolicy::kDefault, uint32_t first = 1,
                     std::source_location call_site = std::source_location::current()) {
    report_ = prepared_.launch({{"first", first}}, {.cache = policy}, call_site).wait();
    for (int task = 0; task < kTasks; ++task)
      expected_ = (Triples(task) ? 3 : 5) * expected_ + (task == 0 ? first : 1);
    EXPECT_EQ(x_.to_vector()[0], expected_);
    const std::string outcome(name_of(report_.cache));
    return report_.reason == CacheReason::kNone
               ? outcome
               : outcome + " " + std::string(name_of(report_.reason));
  }

  const Report& report() const { return report_; }

 private:
  bool Triples(int task) const { return (pattern_ >> task & 1) != 0; }

  int pattern_;
  Array<uint32_t> x_;
  Prepared prepared_;
  uint32_t expected_ = 0;
  Report report_;
};

// One that no daemon has seen.
int NewPattern() {
  static int last = 0;
  return ++last;
}

v1::DeviceCacheStats CacheOf(const TestDaemon& daemon) {
  return get_cache_stats(daemon.socket()).devices().at(0);
}

// Launches new chains until one is turned away, which is the last of those returned.
std::vector<Chain> FillCache(Client& client) {
  std::vector<Chain> chains;
  std::string outcome;
  do {
    outcome = chains.emplace_back(client, NewPattern()).Launch(CachePolicy::kAuto);
  } while (outcome == "instantiated first_seen" && chains.size() < 20);
  EXPECT_EQ(outcome, "bypassed not_admitted");
  return chains;
}

TEST_P(Conformance, AGraphIsBuiltOnceAndOnlyChangedNodesArePatched) {
  Chain chain(client(), NewPattern());
  EXPECT_EQ(chain.Launch(), "instantiated first_seen");
  EXPECT_GT(chain.report().building.count(), 0);
  EXPECT_GT(chain.report().running.count(), 0);
  EXPECT_EQ(chain.Launch(), "hit");
  EXPECT_EQ(chain.report().nodes_patched, 0U);
  EXPECT_EQ(chain.Launch(CachePolicy::kDefault, 7), "updated");
  EXPECT_EQ(chain.report().nodes_patched, 1U);
  EXPECT_EQ(chain.Launch(CachePolicy::kDefault, 7), "hit");
}

TEST_P(Conformance, NamesAndLabelsAreNoPartOfTheKey) {
  const auto x = client().zeros<int32_t>({1});
  const auto submit = [&](const std::string& name) {
    Graph graph(name);
    AddTo(graph, x, graph.param<int64_t>(name, 1)).label(name);
    return Submit(graph).cache;
  };
  submit("one");
  EXPECT_EQ(submit("other"), CacheOutcome::kHit);
  EXPECT_EQ(x.to_vector(), Ints{2});
}

TEST_P(Conformance, AnExecutableOutlivesItsClientAndServesTheNext) {
  const int pattern = NewPattern();
  Chain chain(client(), pattern);  // Now, so that its buffer cannot have the other's address.
  {
    Client first = daemon().Connect();
    EXPECT_EQ(Chain(first, pattern).Launch(), "instantiated first_seen");
  }
  EXPECT_EQ(chain.Launch(CachePolicy::kDefault, 99), "updated");
  EXPECT_EQ(chain.report().nodes_patched, uint32_t{Chain::kTasks});
}

TEST_P(Conformance, NeverLooksNothingUpAndKeepsNothing) {
  Chain chain(client(), NewPattern());
  EXPECT_EQ(chain.Launch(CachePolicy::kNever), "bypassed policy");
  EXPECT_EQ(chain.Launch(), "instantiated first_seen");
  EXPECT_EQ(chain.Launch(CachePolicy::kNever, 2), "bypassed policy");
  EXPECT_EQ(chain.Launch(), "hit");
}

TEST_P(Conformance, TheLaunchesPolicyBeatsTheClientsWhichBeatsTheDaemons) {
  const TestDaemon own(backend(), {"--cache-policy", "never"});
  for (const Transport transport : {Transport::kAuto, Transport::kGrpc}) {
    Client plain = own.Connect({.transport = transport});
    Client caching = own.Connect({.transport = transport, .cache = CachePolicy::kAlways});
    EXPECT_EQ(Chain(plain, NewPattern()).Launch(), "bypassed policy");
    EXPECT_EQ(Chain(plain, NewPattern()).Launch(CachePolicy::kAuto), "instantiated first_seen");
    EXPECT_EQ(Chain(caching, NewPattern()).Launch(), "instantiated first_seen");
    EXPECT_EQ(Chain(caching, NewPattern()).Launch(CachePolicy::kNever), "bypassed policy");
  }
}

TEST_P(Conformance, ThePredicateIsAskedAtEachLaunch) {
  const std::source_location here = std::source_location::current();
  int asked = 0;
  Client picky = daemon().Connect({.cache_predicate = [&](const LaunchInfo& launch) {
    EXPECT_EQ(launch.graph, "chain");
    EXPECT_EQ(launch.tasks, size_t{Chain::kTasks});
    EXPECT_EQ(launch.call_site.line(), here.line());
    return ++asked % 2 == 0;
  }});
  Chain chain(picky, NewPattern());
  for (const char* outcome :
       {"bypassed policy", "instantiated first_seen", "bypassed policy", "hit"}) {
    EXPECT_EQ(chain.Launch(CachePolicy::kAlways, 1, here), outcome);
  }
}

TEST_P(Conformance, ABudgetOfZeroTurnsTheCacheOff) {
  const TestDaemon own(backend(), {"--cache-size", "0"});
  Client session = own.Connect();
  Chain chain(session, NewPattern());
  EXPECT_EQ(chain.Launch(), "bypassed policy");
  EXPECT_EQ(chain.Launch(CachePolicy::kPin), "bypassed policy");
  EXPECT_EQ(CacheOf(own).bytes(), 0U);
}

TEST_P(Conformance, AFullCacheAdmitsWhatIsSeenAgainOrInsists) {
  const TestDaemon own(backend(), kSmallCache);
  Client session = own.Connect();
  std::vector<Chain> chains = FillCache(session);
  ASSERT_GE(chains.size(), 4U);
  EXPECT_EQ(CacheOf(own).counters().evictions(), 0U);
  EXPECT_EQ(chains.back().Launch(CachePolicy::kAuto), "instantiated not_admitted");
  EXPECT_EQ(chains.front().Launch(CachePolicy::kAuto), "instantiated evicted");
  EXPECT_EQ(Chain(session, NewPattern()).Launch(CachePolicy::kAlways), "instantiated first_seen");

  const auto x = session.zeros<uint32_t>({1});
  Graph large;
  for (int task = 0; task < 500; ++task) large.map("x = 3 * x + a;", {{"x", rw(x)}, {"a", 1U}});
  const Report report = session.submit(large, {.cache = CachePolicy::kPin}).wait();
  EXPECT_EQ(report.cache, CacheOutcome::kBypassed);
  EXPECT_EQ(report.reason, CacheReason::kTooLarge);

  const v1::DeviceCacheStats cache = CacheOf(own);
  EXPECT_EQ(cache.counters().evictions(), 3U);
  EXPECT_EQ(cache.entries(), chains.size() - 1);
}

TEST_P(Conformance, PinnedEntriesAreNeverEvictedForOthers) {
  const TestDaemon own(backend(), kSmallCache);
  Client session = own.Connect();
  Chain pinned(session, NewPattern());
  EXPECT_EQ(pinned.Launch(CachePolicy::kPin), "instantiated first_seen");
  for (int i = 0; i < 10; ++i) {
    Chain other(session, NewPattern());
    EXPECT_EQ(other.Launch(CachePolicy::kAlways), "instantiated first_seen");
    EXPECT_EQ(other.Launch(CachePolicy::kAlways), "hit");
  }
  const v1::DeviceCacheStats cache = CacheOf(own);
  EXPECT_GT(cache.counters().evictions(), 0U);
  EXPECT_EQ(cache.pinned_entries(), 1U);

  for (uint64_t i = 1; i < cache.entries(); ++i)
    Chain(session, NewPattern()).Launch(CachePolicy::kPin);
  EXPECT_EQ(Chain(session, NewPattern()).Launch(CachePolicy::kPin), "bypassed not_admitted");
  EXPECT_EQ(pinned.Launch(), "hit");
}

v1::ClientCacheStats RowOf(const TestDaemon& daemon, uint64_t client) {
  const v1::GetCacheStatsResponse stats = get_cache_stats(daemon.socket());
  const auto row = std::ranges::find(stats.clients(), client, &v1::ClientCacheStats::client);
  return row == stats.clients().end() ? v1::ClientCacheStats() : *row;
}

TEST_P(Conformance, AScanNeitherEvictsAHotEntryNorPassesTheBudget) {
  const TestDaemon own(backend(), kSmallCache);
  Client steady = own.Connect();
  Client scanner = own.Connect();
  Chain hot(steady, NewPattern());
  hot.Launch();
  hot.Launch();
  std::vector<Chain> scan = FillCache(scanner);
  for (const size_t capacity = scan.size(); scan.size() < 3 * capacity;)
    scan.emplace_back(scanner, NewPattern());

  for (int round = 0; round < 3; ++round) {
    for (Chain& chain : scan) {
      chain.Launch();
      // Later it rests for a whole round, after which plain LRU would have lost it.
      if (round == 0) {
        EXPECT_EQ(hot.Launch(), "hit");
      }
      const v1::DeviceCacheStats cache = CacheOf(own);
      EXPECT_EQ(cache.budget_bytes(), 1100U << 10);
      EXPECT_LE(cache.bytes(), cache.budget_bytes());
    }
    EXPECT_EQ(hot.Launch(), "hit");
  }
  const v1::CacheCounters thrashing = RowOf(own, scanner.id()).counters();
  EXPECT_GE(thrashing.evictions(), scan.size());
  EXPECT_TRUE(thrashing.reasons().contains("evicted"));
  EXPECT_EQ(RowOf(own, steady.id()).counters().evictions(), 0U);
}

// Hits, updates, instantiations and bypasses.
using Outcomes = std::vector<uint64_t>;

Outcomes OutcomesOf(const v1::CacheCounters& counters) {
  return {counters.hits(), counters.updates(), counters.instantiations(), counters.bypasses()};
}

Outcomes OutcomesAt(const TestDaemon& daemon, const std::source_location& site) {
  const v1::GetCacheStatsResponse stats = get_cache_stats(daemon.socket());
  for (const v1::CallSiteCacheStats& row : stats.call_sites()) {
    if (row.call_site().file() == site.file_name() && row.call_site().line() == site.line())
      return OutcomesOf(row.counters());
  }
  return {};
}

TEST_P(Conformance, TotalsAreKeptByDeviceClientAndCallSite) {
  const std::source_location cold = std::source_location::current();
  const std::source_location warm = std::source_location::current();
  const TestDaemon own(backend());
  for (const Transport transport : {Transport::kAuto, Transport::kGrpc}) {
    uint64_t id = 0;
    {
      Client counted = own.Connect({.name = "counted", .transport = transport});
      id = counted.id();
      Chain chain(counted, NewPattern());
      chain.Launch(CachePolicy::kNever, 1, cold);
      chain.Launch(CachePolicy::kAuto, 1, cold);
      for (const uint32_t first : {1, 2, 2, 3, 3}) chain.Launch(CachePolicy::kAuto, first, warm);
      EXPECT_TRUE(RowOf(own, id).connected());
    }
    EXPECT_TRUE(Eventually([&] { return !RowOf(own, id).connected(); }));
    const v1::ClientCacheStats row = RowOf(own, id);
    EXPECT_EQ(row.name(), "counted");
    EXPECT_EQ(OutcomesOf(row.counters()), (Outcomes{3, 2, 1, 1}));
    EXPECT_EQ(row.counters().nodes_patched(), 2U);
    EXPECT_EQ(row.counters().reasons().size(), 2U);
  }
  EXPECT_EQ(OutcomesAt(own, cold), (Outcomes{0, 0, 2, 2}));
  EXPECT_EQ(OutcomesAt(own, warm), (Outcomes{6, 4, 0, 0}));
  EXPECT_EQ(CacheOf(own).counters().hits(), 6U);
}

}  // namespace
}  // namespace stfd::test
