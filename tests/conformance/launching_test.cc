// The quick ways in which launches reach the device.
#include <thread>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/support/shifting.h"

namespace stfd::test {
namespace {

TEST_P(Conformance, KernelsThatStartEarlyWaitForTheirInputsAtAnySize) {
  ShiftingChain chain(client(), 40, 200'000);
  chain.Launch(300, 0);
  for (uint32_t a = 1; const int64_t n : {20'000, 200'000, 1, 32'768, 32'769, 20'000}) {
    EXPECT_EQ(chain.Launch(n, a++).cache, CacheOutcome::kUpdated) << n;
    EXPECT_TRUE(chain.IsRight()) << n;
  }
}

TEST_P(Conformance, SeveralLaunchesAtOnceKeepTheirOrderAndTheirOwnOutcomes) {
  for (const Transport transport : kTransports) {
    Client own = daemon().Connect({.transport = transport});
    const auto x = own.zeros<int32_t>({1});
    Graph graph;
    graph.map("x = 3u * x + a;", {{"x", rw(x)}, {"a", graph.param<int32_t>("a")}});
    const Prepared step = own.prepare(graph);
    // More than the ring has completions.
    std::vector<LaunchItem> items;
    uint32_t expected = 0;
    for (int32_t a = 0; a < 700; ++a) {
      items.push_back({step, {{"a", a}}});
      if (a != 5) expected = 3 * expected + a;
    }
    items[5].bindings.clear();
    std::vector<Future> futures = own.launch_all(items);
    ASSERT_EQ(futures.size(), items.size());
    EXPECT_TRUE(Refused({.text = "not bound"}, [&] { futures[5].wait(); }));
    EXPECT_EQ(futures.back().wait().nodes, 1U);

    EXPECT_TRUE(Refused({.text = "no slot called"},
                        [&] { own.launch_all({{step, {{"a", 1}}}, {step, {{"b", 1}}}}); }));
    EXPECT_TRUE(
        Refused({.text = "another client"}, [&] { client().launch_all({{step, {{"a", 1}}}}); }));
    EXPECT_TRUE(own.launch_all({}).empty());
    EXPECT_EQ(x.to_vector(), Ints{static_cast<int32_t>(expected)});
  }
}

TEST_P(Conformance, SubmittingAgainNoticesAnyChangeAndAReleasedBuffer) {
  std::optional<Array<int32_t>> x = client().zeros<int32_t>({2});
  const auto graph_of = [&](int32_t last, int64_t at) {
    Graph graph;
    for (int32_t task = 1; task < 20; ++task) AddTo(graph, x->slice(0, 1), 1);
    AddTo(graph, x->slice(at, at + 1), last);
    return graph;
  };
  for (const auto& [last, at] : {std::pair(100, 0), {100, 0}, {1000, 0}, {1000, 1}, {1000, 1}})
    Submit(graph_of(last, at));
  EXPECT_EQ(x->to_vector(), (Ints{5 * 19 + 1200, 2000}));
  const Graph stale = graph_of(1000, 1);
  x.reset();
  EXPECT_TRUE(Refused({.code = ErrorCode::kNotFound}, [&] { Submit(stale); }));
}

TEST_P(Conformance, ThreadsShareARingWithoutLosingOrReorderingLaunches) {
  constexpr int32_t kRounds = 600;
  Graph graph;
  graph.map("x = x == a ? a + 1 : -1;",
            {{"x", rw(graph.data<int32_t>("x", {1}))}, {"a", graph.param<int32_t>("a")}});
  const Prepared step = client().prepare(graph);
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      const auto x = client().zeros<int32_t>({1});
      for (int32_t a = 0; a < 3 * kRounds; a += 3) {
        Future first = step.launch({{"x", x}, {"a", a}});
        client().launch_all({{step, {{"x", x}, {"a", a + 1}}}, {step, {{"x", x}, {"a", a + 2}}}});
        if (thread % 2 == 0) first.wait();
        if (thread == 1 && a % 90 == 0) client().synchronize();
        // A read goes over gRPC, between the ring's numbers.
        if (thread >= 4 && a % 60 == 0) {
          ASSERT_EQ(x.to_vector(), Ints{a + 3});
        }
      }
      EXPECT_EQ(x.to_vector(), Ints{3 * kRounds});
    });
  }
}

}  // namespace
}  // namespace stfd::test
