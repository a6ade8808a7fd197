// Temporaries, their arena, and tokens.
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/support/rendezvous.h"

namespace stfd::test {
namespace {

// Copies `x` to `y` by way of `steps` temporaries.
void AddRelay(Graph& graph, const Operand& x, const Operand& y, const Size& count, int steps) {
  Operand last = x;
  for (int step = 0; step < steps; ++step) {
    const Data next = graph.temp<int32_t>({count});
    graph.copy(last, next);
    last = next;
  }
  graph.copy(last, y);
}

TEST_P(Conformance, ATemporaryTakesItsShapeFromEachLaunch) {
  Graph graph;
  const Size n = graph.dim("n");
  const Data x = graph.data<int32_t>("x", {n});
  const Data t = graph.temp<int32_t>({n});
  graph.fill(t, 10);
  AddEach(graph, x, t);
  AddEach(graph, t, x);
  // Fusion would do away with the temporary after a few launches.
  const TestDaemon own(backend(), {"--no-fusion"});
  Client unfused = own.Connect();
  const Prepared prepared = unfused.prepare(graph);
  for (const CachePolicy policy : kBothPaths) {
    for (const int count : {3, 100'000, 0, 70, 3}) {
      const auto values = unfused.array(Ints(count, count));
      const Report report = prepared.launch({{"x", values}}, {.cache = policy}).wait();
      EXPECT_TRUE(values.to_vector() == Ints(count, 2 * count + 10)) << count;
      EXPECT_EQ(report.nodes, count == 0 ? 0U : 3U);
      EXPECT_GE(report.arena_bytes, count * sizeof(int32_t));
    }
  }
}

TEST_P(Conformance, ReadingAnUnwrittenTemporaryIsRefusedByItsTask) {
  const auto x = client().zeros<int32_t>({2});
  const auto flag = Single(client(), 1);
  const auto total = [](const Data& single) { return reduce(single, Reduction::kSum); };
  using Tasks = std::function<TaskRef(Graph&, const Data&, const Data&)>;
  const std::vector<Tasks> cases = {
      [&](Graph& g, const Data& t, const Data&) { return g.copy(t, x); },
      [&](Graph& g, const Data& t, const Data&) { return AddTo(g, t, 1); },
      [&](Graph& g, const Data&, const Data& s) { return g.fill(x, read(s)); },
      [&](Graph& g, const Data&, const Data& s) { return Reduce(g, x, total(s).accumulate()); },
      [&](Graph& g, const Data&, const Data& s) { return g.while_(s, 2, [&] { g.fill(s, 0); }); },
      [&](Graph& g, const Data& t, const Data&) {
        g.while_(flag, 2, [&] { g.fill(t, 1); });  // It might not run.
        return g.copy(t, x);
      },
      [&](Graph& g, const Data& t, const Data&) {
        std::optional<TaskRef> first;  // It would be right from the second round on.
        g.repeat(2, [&] {
          first = g.copy(t, x);
          g.fill(t, 1);
        });
        return *first;
      },
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    Graph graph;
    AddTo(graph, x, 1);
    const Data vector = graph.temp<int32_t>({2});
    const Data single = graph.temp<int32_t>({});
    const uint32_t task = cases[i](graph, vector, single).label("too early").index();
    EXPECT_TRUE(Refused({.task = task, .text = "too early"}, [&] { Submit(graph); })) << i;
  }
  EXPECT_EQ(x.to_vector(), Ints(2, 0));
}

TEST_P(Conformance, ATemporaryMustHaveAPossibleSize) {
  Graph graph;
  const Size n = graph.dim("n");
  graph.fill(graph.temp<int32_t>({n, n}), 1);
  const Prepared prepared = client().prepare(graph);
  EXPECT_TRUE(Refused({}, [&] { prepared.launch({{"n", -1}}).wait(); }));
  for (const int64_t side : {int64_t{1} << 18, int64_t{1} << 25, int64_t{1} << 40}) {
    const ErrorCode code = ErrorOf([&] { prepared.launch({{"n", side}}).wait(); }).code();
    EXPECT_TRUE(code == ErrorCode::kOutOfMemory || code == ErrorCode::kLimitExceeded ||
                code == ErrorCode::kInvalidArgument)
        << side;
  }
  EXPECT_EQ(prepared.launch({{"n", 2}}).wait().nodes, 1U);
}

TEST_P(Conformance, AChainOfTemporariesReusesItsMemory) {
  const auto x = client().array(Iota(kWordsPerMiB));
  const auto y = client().zeros<int32_t>({kWordsPerMiB});
  Graph graph;
  AddRelay(graph, x, y, kWordsPerMiB, 12);
  const Report report = Submit(graph);
  EXPECT_TRUE(y.to_vector() == Iota(kWordsPerMiB));
  EXPECT_EQ(report.edges, 12U);
  EXPECT_GE(report.arena_bytes, 2 * kMiB);
  EXPECT_LT(report.arena_bytes, 3 * kMiB);
}

TEST_P(Conformance, BranchesShareMemoryOnlyWhenThereIsNoRoom) {
  constexpr int kBranches = 4;
  const auto x = client().array(Iota(kBranches * kWordsPerMiB), Extents{kBranches, kWordsPerMiB});
  const auto run = [&](uint64_t quota) {
    const auto y = client().zeros<int32_t>(x.shape());
    Graph graph;
    graph.set_device_quota(quota);
    for (int i = 0; i < kBranches; ++i)
      AddRelay(graph, x.select(0, i), y.select(0, i), kWordsPerMiB, 1);
    const Report report = Submit(graph);
    EXPECT_TRUE(y.to_vector() == x.to_vector());
    EXPECT_EQ(report.transfers, 0U);
    return report;
  };
  const Report roomy = run(0);
  EXPECT_EQ(roomy.edges, 4U);
  EXPECT_GE(roomy.arena_bytes, 4 * kMiB);
  const Report cramped = run(2 * kMiB);
  EXPECT_EQ(cramped.edges, 6U);
  EXPECT_LE(cramped.arena_bytes, 2 * kMiB);
}

TEST_P(Conformance, LaunchesThatOverlapHaveTemporariesOfTheirOwn) {
  for (const CachePolicy policy : kBothPaths) {
    Rendezvous rendezvous;
    std::vector<Array<int32_t>> results;
    std::vector<Prepared> prepared;
    for (int seat = 0; seat < 2; ++seat) {
      Graph graph;
      const Data t = graph.temp<int32_t>({4});
      graph.fill(t, seat + 1);
      rendezvous.Add(client(), graph, seat, 1 - seat, rw(t));
      graph.copy(t, results.emplace_back(client().zeros<int32_t>({4})));
      prepared.push_back(client().prepare(graph));
    }
    Future first = prepared[0].launch({}, {.cache = policy});
    prepared[1].launch({}, {.cache = policy}).wait();
    first.wait();
    for (int seat = 0; seat < 2; ++seat) {
      EXPECT_TRUE(rendezvous.Met(seat));
      EXPECT_EQ(results[seat].to_vector(), Ints(4, seat + 1));
    }
  }
}

TEST_P(Conformance, ArenasStayFlatOverReplaysAndReturnOnEviction) {
  constexpr int64_t kCount = kWordsPerMiB;
  const TestDaemon own(backend(), {"--cache-size", "16MiB"});
  const auto replay = [&](int32_t first) {
    Client session = own.Connect();
    const auto x = session.array(Iota(kCount, first));
    const auto y = session.zeros<int32_t>({kCount});
    Graph graph;
    AddRelay(graph, x, y, kCount, 2);
    const Prepared prepared = session.prepare(graph);
    uint64_t most = 0;
    for (int round = 0; round < 1000; ++round) {
      prepared.launch().wait();
      if (round % 50 == 0) most = std::max(most, own.engine().arena_bytes);
    }
    EXPECT_TRUE(y.to_vector() == Iota(kCount, first));
    return most;
  };
  auto other = std::async(std::launch::async, replay, 1);
  const uint64_t mine = replay(2);
  // At most one executable for each client, with two temporaries.
  EXPECT_LE(std::max(mine, other.get()), 2 * 2 * kMiB);
  EXPECT_GE(own.engine().arena_bytes, 2 * kMiB);

  // Ever wider graphs without arenas take its place.
  Client session = own.Connect({.cache = CachePolicy::kAlways});
  const auto x = session.zeros<int32_t>({120});
  Graph wide;
  for (int i = 0; i < 120; ++i) {
    wide.fill(x.slice(i, i + 1), i);
    for (int use = 0; use < 2 && i % 8 == 0; ++use) session.submit(wide).wait();
  }
  EXPECT_TRUE(Eventually([&] { return own.engine().arena_bytes == 0; }));

  Graph large;
  large.fill(large.temp<int32_t>({17 * kWordsPerMiB}), 1);
  const Report report = session.submit(large).wait();
  EXPECT_EQ(report.cache, CacheOutcome::kBypassed);
  EXPECT_EQ(report.reason, CacheReason::kTooLarge);
  EXPECT_TRUE(Eventually([&] { return own.engine().arena_bytes == 0; }));
}

TEST_P(Conformance, ATokenOrdersTasksThatShareNoMemory) {
  for (const CachePolicy policy : kBothPaths) {
    const auto x = client().host_array<int32_t>({1});
    const auto none = client().zeros<int32_t>({0});
    Rendezvous rendezvous;
    Graph graph;
    const Token first = graph.token();
    const Token second = graph.token();
    rendezvous.Add(client(), graph, 0, Rendezvous::kTest).uses(write(first));
    graph.fill(none, 0).uses(read(first)).uses(write(second));  // Empty, but still a link.
    graph.fill(x, 1).uses(read(second));
    Future launch = client().submit(graph, {.cache = policy});
    ASSERT_TRUE(rendezvous.Arrives(0));
    std::this_thread::sleep_for(kGlance);
    EXPECT_EQ(std::atomic_ref(x.span()[0]).load(), 0);
    rendezvous.Open();
    EXPECT_EQ(launch.wait().arena_bytes, 0U);
    EXPECT_EQ(x.to_vector(), Ints{1});
  }
}

TEST_P(Conformance, ReadersOfATokenRunAtTheSameTime) {
  const auto x = client().zeros<int32_t>({2});
  Rendezvous rendezvous;
  Graph graph;
  const Token token = graph.token();
  graph.fill(x.slice(0, 1), 1).uses(write(token));
  for (int seat = 0; seat < 2; ++seat)
    rendezvous.Add(client(), graph, seat, 1 - seat).uses(read(token));
  graph.fill(x.slice(1, 2), 2).uses(rw(token));
  EXPECT_EQ(Submit(graph).edges, 4U);
  EXPECT_TRUE(rendezvous.Met(0));
  EXPECT_TRUE(rendezvous.Met(1));
}

}  // namespace
}  // namespace stfd::test
