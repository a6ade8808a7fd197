// Loops, calls and callbacks.
#include <atomic>
#include <future>
#include <ostream>
#include <thread>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/conformance/doomed.h"
#include "tests/support/rendezvous.h"

namespace stfd {

void PrintTo(const LoopReport& loop, std::ostream* out) {
  *out << "task " << loop.task << ": " << loop.rounds << (loop.reached_bound ? ", bound" : "")
       << (loop.driven_by_engine ? ", driven" : "");
}

namespace test {
namespace {

using Loops = std::vector<LoopReport>;

TEST_P(Conformance, ARepeatIsCachedWhateverItsCount) {
  for (const Transport transport : kTransports) {
    Client session = daemon().Connect({.transport = transport, .cache = CachePolicy::kAlways});
    const auto x = session.zeros<int32_t>({2});
    Graph graph;
    AddTo(graph, x, 1000);
    graph.repeat(graph.dim("count"), [&] { AddTo(graph, x, 1); });
    AddTo(graph, x, 1000);
    const Prepared prepared = session.prepare(graph, {{"count", 3}});
    EXPECT_EQ(prepared.launch().wait().loops, (Loops{{1, 3}}));
    const Report again = prepared.launch().wait();
    EXPECT_EQ(again.cache, CacheOutcome::kHit);
    EXPECT_EQ(again.loops, (Loops{{1, 3}}));
    const Report longer = prepared.launch({{"count", 700}}).wait();
    EXPECT_EQ(longer.cache, CacheOutcome::kUpdated);
    EXPECT_EQ(longer.loops, (Loops{{1, 700}}));
    EXPECT_EQ(prepared.launch({{"count", 0}}).wait().loops.at(0).rounds, 0U);
    EXPECT_TRUE(Refused({.task = 1}, [&] { prepared.launch({{"count", -1}}).wait(); }));
    EXPECT_EQ(x.to_vector(), Ints(2, 8706));
  }
}

TEST_P(Conformance, AWhileTestsBeforeEachRoundAndSaysIfItsBoundEndedIt) {
  struct Case {
    int32_t start;
    int32_t bound;
    uint64_t rounds;
    bool reached_bound;
  };
  for (const Accessibility kind :
       {Accessibility::kDevice, Accessibility::kHost, Accessibility::kBoth}) {
    const Array<int32_t> left(client().allocate(sizeof(int32_t), kind), {1});
    Graph graph;
    graph.while_(left.select(0, 0), graph.dim("bound"), [&] { AddTo(graph, left, -1); });
    const Prepared prepared = client().prepare(graph);
    for (const CachePolicy policy : kBothPaths) {
      for (const Case& test :
           {Case{3, 10, 3, false}, Case{3, 2, 2, true}, Case{3, 3, 3, false}, Case{0, 10, 0, false},
            Case{3, 0, 0, true}, Case{0, 0, 0, false}, Case{-1, 300, 300, true}}) {
        SCOPED_TRACE(testing::Message() << "from " << test.start << ", bound " << test.bound);
        left.write(Ints{test.start});
        EXPECT_EQ(prepared.launch({{"bound", test.bound}}, {.cache = policy}).wait().loops,
                  (Loops{{0, test.rounds, test.reached_bound, policy == CachePolicy::kNever}}));
        EXPECT_EQ(ValueOf(left), test.start - static_cast<int32_t>(test.rounds));
      }
    }
  }
}

TEST_P(Conformance, AConditionHoldsIfAnyOfItsOwnBytesIsSet) {
  for (const DataType type :
       {DataType::kBool, DataType::kInt8, DataType::kUint16, DataType::kInt32, DataType::kUint64}) {
    const size_t size = size_of(type);
    const auto bytes = client().zeros<uint8_t>({24});
    const AnyView flag(bytes.buffer_id(), 8, type, {});
    Graph graph;
    graph.while_(flag, 5, [&] { graph.fill(flag, 0); });
    for (const CachePolicy policy : kBothPaths) {
      std::vector<uint8_t> values(24, 1);
      std::fill_n(values.begin() + 8, size - 1, 0);
      bytes.write(values);
      EXPECT_EQ(Submit(graph, policy).loops.at(0).rounds, 1U) << size << " bytes";
    }
  }
}

TEST_P(Conformance, AConditionMustBeOneBoolOrInteger) {
  const auto x = client().zeros<int32_t>({1});
  const auto real = client().zeros<float>({});
  for (const AnyView& flag : {AnyView(x), AnyView(real)}) {
    Graph graph;
    EXPECT_TRUE(Refused({.task = 0}, [&] {
      graph.while_(flag, 1, [&] { AddTo(graph, x, 1); });
      Submit(graph);
    }));
  }
}

TEST_P(Conformance, InnerLoopsStartAnewInEachRoundAndAreCountedTogether) {
  for (const CachePolicy policy : kBothPaths) {
    const bool driven = policy == CachePolicy::kNever;
    const auto outer = client().array(Ints{4});
    const auto inner = client().zeros<int32_t>({1});
    const auto x = client().zeros<int32_t>({1});
    Graph graph;
    graph.while_(outer.select(0, 0), 100, [&] {
      graph.copy(outer, inner);
      graph.while_(inner.select(0, 0), 3, [&] {
        AddTo(graph, inner, -1);
        graph.repeat(2, [&] { AddTo(graph, x, 1); });
      });
      AddTo(graph, outer, -1);
    });
    EXPECT_EQ(Submit(graph, policy).loops,
              (Loops{{0, 4, false, driven}, {2, 9, true, driven}, {4, 18, false, driven}}));
    EXPECT_EQ(ValueOf(x), 18);
  }
}

TEST_P(Conformance, LoopsWithNothingToDoStillCountTheirRounds) {
  const auto flag = Single(client(), 1);
  const auto none = client().zeros<int32_t>({0});
  Graph graph;
  graph.repeat(3, [] {});
  graph.while_(flag, 4, [&] { AddTo(graph, none, 1); });
  graph.repeat(0, [&] { graph.repeat(5, [&] { graph.fill(flag, 0); }); });
  for (const CachePolicy policy : kBothPaths) {
    Loops loops = Submit(graph, policy).loops;
    for (LoopReport& loop : loops) loop.driven_by_engine = false;
    EXPECT_EQ(loops, (Loops{{0, 3}, {1, 4, true}, {3, 0}, {4, 0}}));
  }
}

TEST_P(Conformance, NestedLoopsMayHaveParallelBranchesAtEveryLevel) {
  const auto x = client().zeros<int32_t>({6, 3, 2});
  Graph graph;
  for (int outer = 0; outer < 6; ++outer) {
    graph.repeat(2, [&] {
      AddTo(graph, x.select(0, outer).select(0, 0), 3);
      for (const int inner : {1, 2}) {
        const View<int32_t> pair = x.select(0, outer).select(0, inner);
        graph.repeat(3, [&] {
          for (const int i : {0, 1}) AddTo(graph, pair.slice(i, i + 1), 1);
        });
      }
    });
  }
  for (int launch = 0; launch < 10; ++launch) {
    EXPECT_FALSE(Submit(graph, CachePolicy::kAlways).loops.at(0).driven_by_engine);
  }
  EXPECT_EQ(x.to_vector(), Ints(36, 60));
}

TEST_P(Conformance, LoopsNestSixteenDeep) {
  const auto x = client().zeros<int32_t>({1});
  const auto submit = [&](int depth) {
    Graph graph;
    const std::function<void()> nest = [&] {
      if (depth-- == 0) {
        AddTo(graph, x, 1);
      } else {
        graph.repeat(depth % 4 == 0 ? 2 : 1, nest);
      }
    };
    nest();
    return Submit(graph);
  };
  EXPECT_EQ(submit(16).loops.back().rounds, 16U);
  EXPECT_TRUE(OneOver(16, [&] { submit(17); }));
  EXPECT_EQ(ValueOf(x), 16);
}

TEST_P(Conformance, EveryLoopIsReportedAlsoIfTheRingHasNoRoomForAll) {
  const auto x = client().zeros<int32_t>({1});
  Graph graph;
  Loops expected;
  for (uint64_t count = 1; count <= 30; ++count)
    expected.push_back({graph.repeat(count, [&] { AddTo(graph, x, 1); }).index(), count});
  EXPECT_EQ(Submit(graph, CachePolicy::kAlways).loops, expected);
  EXPECT_EQ(ValueOf(x), 465);
}

TEST_P(Conformance, TheEngineDrivesABodyThatIsTooLargeOrUsesTheHost) {
  const auto x = client().zeros<int32_t>({1});
  Graph graph;
  graph.repeat(2, [&] {
    graph.repeat(3, [&] { AddTo(graph, x, 1); });
    AddTo(graph, x, 10).on(Place::host());
  });
  graph.repeat(2, [&] {
    for (int i = 0; i < 1100; ++i) AddTo(graph, x, 100);
  });
  const Prepared prepared = client().prepare(graph);
  for (int launch = 1; launch <= 2; ++launch) {
    const Report report = prepared.launch({}, {.cache = CachePolicy::kAlways}).wait();
    EXPECT_EQ(report.loops,
              (Loops{{0, 2, false, true}, {1, 6, false, false}, {4, 2, false, true}}));
    EXPECT_TRUE(launch == 1 || report.cache == CacheOutcome::kHit) << report.cache;
    EXPECT_EQ(ValueOf(x), 220'026 * launch);
  }
}

TEST_P(Conformance, OnlyALoopThatPassesTheQuotaIsDriven) {
  constexpr int64_t kPart = 1024;
  const auto x = HostOnly(client(), Ints(3 * kPart, 0));
  Graph graph;
  graph.set_device_quota(5 * kPart * sizeof(int32_t) / 2);
  const auto add = [&](int part) { AddTo(graph, x.slice(part * kPart, (part + 1) * kPart), 1); };
  graph.repeat(2, [&] { add(0); });
  graph.repeat(3, [&] {
    for (const int part : {0, 1, 2}) add(part);
  });
  graph.repeat(2, [&] {
    for (const int part : {1, 2}) add(part);
  });
  EXPECT_EQ(Submit(graph, CachePolicy::kAlways).loops,
            (Loops{{0, 2}, {2, 3, false, true}, {6, 2}}));
  EXPECT_EQ(x.to_vector(), Ints(3 * kPart, 5));
}

// On CUDA such a body is unrolled, so the last round falls on each copy in turn.
TEST_P(Conformance, ASmallBodyStopsAfterAnyRoundAndFollowsItsBindings) {
  Graph graph;
  const Data x = graph.data<int32_t>("x", {graph.dim("n")});
  const Data left = graph.data<int32_t>("left", {});
  const Data total = graph.data<int32_t>("total", {});
  const Data ones = graph.temp<int32_t>({x.extent(0)});
  graph.fill(ones, 1);
  graph.while_(left, 18, [&] {
    AddEach(graph, ones, x);
    Reduce(graph, x, reduce(total, Reduction::kSum).accumulate());
    AddTo(graph, left, -1);
  });
  const Prepared prepared = client().prepare(graph);
  for (int asked = 0; asked < 20; ++asked) {
    const int n = 40'000 + 100 * asked;
    const auto values = client().zeros<int32_t>({n});
    const auto count = Single(client(), asked), sum = Single(client(), 0);
    const Report report = prepared.launch({{"x", values}, {"left", count}, {"total", sum}}).wait();
    const int rounds = std::min(asked, 18);
    EXPECT_EQ(report.loops, (Loops{{1, static_cast<uint64_t>(rounds), asked > 18}}));
    EXPECT_EQ(ValueOf(sum), n * rounds * (rounds + 1) / 2);
    EXPECT_EQ(ValueOf(count), asked - rounds);
  }
}

TEST_P(SeveralDevices, ALoopIsNativeOnAnyOneDeviceAndDrivenAcrossTwo) {
  for (const int place : {1, 0}) {
    const auto left = client().array(Ints{4}, Extents{1}, device(0));
    const auto x = client().zeros<int32_t>({1}, device(1));
    Graph graph;
    graph.while_(left.select(0, 0), 100, [&] {
      AddEach(graph, left, x).on(device(1));
      AddTo(graph, left, -1).on(device(place));
    });
    EXPECT_EQ(Submit(graph, CachePolicy::kAlways).loops, (Loops{{0, 4, false, place == 0}}));
    EXPECT_EQ(ValueOf(x), 10);
    EXPECT_EQ(ValueOf(left), 0);
  }
}

TEST_P(Conformance, TemporariesAreCarriedAcrossRoundsBesideThoseOfOneRound) {
  for (const CachePolicy policy : kBothPaths) {
    const auto result = client().zeros<int32_t>({64});
    Graph graph;
    const auto temp = [&] { return graph.temp<int32_t>({64}); };
    const Data step = temp(), carried = temp();
    graph.fill(step, 1);
    graph.fill(carried, 0);
    graph.repeat(5, [&] {
      // This is the last use of `step` in program order, but the next round needs it too.
      AddEach(graph, step, carried);
      const Data local = temp();
      graph.copy(carried, local);
      AddEach(graph, local, carried);
    });
    graph.copy(carried, result);
    Submit(graph, policy);
    EXPECT_EQ(result.to_vector(), Ints(64, 62));
  }
}

TEST_P(Conformance, AnEndlessLoopEndsWithItsClient) {
  for (const auto& [transport, action] : {std::pair{Transport::kAuto, "loop"},
                                          {Transport::kGrpc, "loop"},
                                          {Transport::kAuto, "driven-loop"}}) {
    SCOPED_TRACE(action);
    const std::string name = NewName();
    const auto x = client().named<int32_t>(name, {1}, {.accessibility = Accessibility::kBoth});
    const auto mine = client().zeros<int32_t>({1});
    const Prepared bystander = client().prepare(FillGraph(mine, 1));
    Doomed looper(daemon(), transport, action, name);
    ASSERT_TRUE(Eventually([&] { return std::atomic_ref(x.span()[0]) > 1; }));
    EXPECT_TRUE(bystander.launch({}, {.cache = CachePolicy::kNever}).wait_for(kPatience));

    const Future after = client().submit(FillGraph(x, -1));
    EXPECT_FALSE(after.wait_for(kGlance));
    looper.Kill();
    ASSERT_TRUE(after.wait_for(kPatience));
    EXPECT_EQ(ValueOf(x), -1);
  }
}

// y += x + a, by way of a temporary.
Graph Callee() {
  Graph graph("callee");
  const Size n = graph.dim("n");
  const Data x = graph.data<int32_t>("x", {n});
  const Data t = graph.temp<int32_t>({n});
  graph.copy(x, t);
  AddTo(graph, t, graph.param<int64_t>("a", 1));
  AddEach(graph, t, graph.data<int32_t>("y", {n}));
  return graph;
}

TEST_P(Conformance, CallsTakeAnyKindOfArgumentAndHaveTemporariesOfTheirOwn) {
  const auto x = client().array(Ints{10, 20, 30});
  const auto y = client().zeros<int32_t>({5});
  Graph apart;
  apart.call(Callee(), {{"x", x}, {"y", y.slice(0, 3)}});
  apart.call(Callee(), {{"x", x.slice(0, 2)}, {"y", y.slice(3, 5)}, {"a", 2}});
  const Report report = Submit(apart);
  EXPECT_EQ(report.nodes, 6U);
  EXPECT_EQ(report.edges, 4U);
  EXPECT_EQ(y.to_vector(), (Ints{11, 21, 31, 12, 22}));

  Graph middle("middle");
  const Data v = middle.data<int32_t>("v", {middle.dim("m")});
  middle.repeat(middle.dim("times"), [&, b = middle.param<int64_t>("b")] {
    middle.call(Callee(), {{"x", v}, {"y", v}, {"a", b}});
  });
  Graph outer;
  const Data t = outer.temp<int32_t>({3});
  outer.copy(x, t);
  outer.call(middle, {{"v", t}, {"b", outer.param<int64_t>("c")}, {"times", outer.dim("k") + 1}});
  outer.copy(t, x);
  const Report nested = client().prepare(outer).launch({{"c", 1}, {"k", 2}}).wait();
  EXPECT_EQ(nested.loops.at(0).task, 1U);
  EXPECT_EQ(x.to_vector(), (Ints{87, 167, 247}));
}

TEST_P(Conformance, ACallHasTokensOfItsOwnUnlessItIsGivenOne) {
  const auto x = client().zeros<int32_t>({2});
  Graph callee;
  callee.fill(callee.data<int32_t>("x", {1}), 1).uses(write(callee.token("turn")));
  Graph own, given;
  const Token turn = given.token();
  for (int i = 0; i < 2; ++i) {
    own.call(callee, {{"x", x.slice(i, i + 1)}});
    given.call(callee, {{"x", x.slice(i, i + 1)}, {"turn", turn}});
  }
  EXPECT_EQ(Submit(own).edges, 0U);
  EXPECT_EQ(Submit(given).edges, 1U);
}

TEST_P(Conformance, ACallMustFitItsCalleeAndCountsAsItsTasks) {
  const auto x = client().zeros<int32_t>({4});
  const auto floats = client().zeros<float>({4});
  const std::vector<std::vector<CallArgument>> wrong = {
      {{"x", x}},
      {{"x", x}, {"y", floats}},
      {{"x", x}, {"y", x.reshaped({2, 2})}},
      {{"x", x}, {"y", x.slice(0, 3)}},
      {{"x", x}, {"y", x}, {"n", Size(3)}},
      {{"x", x}, {"y", x}, {"nobody", 1}},
      {{"x", x}, {"y", 1}},
  };
  for (size_t i = 0; i < wrong.size(); ++i) {
    Graph graph;
    EXPECT_TRUE(Refused({},
                        [&] {
                          graph.call(Callee(), wrong[i]);
                          Submit(graph);
                        }))
        << "case " << i;
  }
  Graph graph;
  graph.call(Callee(), {{"x", x}, {"y", x}});
  graph.call(Callee(), {{"x", x}, {"y", x.slice(0, 1).broadcast({4})}});
  EXPECT_TRUE(Refused({.task = 5, .text = "overlaps itself"}, [&] { Submit(graph); }));
  EXPECT_EQ(x.to_vector(), Ints(4, 0));
}

TEST_P(Conformance, ACallbackRunsOnceAfterItsLaunchWithoutAnyoneWaiting) {
  for (const Transport transport : kTransports) {
    std::atomic<int> calls = 0;
    std::promise<Ints> seen;
    {
      Client session = daemon().Connect({.transport = transport});
      const auto x = session.zeros<int32_t>({2});
      Rendezvous rendezvous;
      Graph graph;
      rendezvous.Add(session, graph, 0, Rendezvous::kTest, rw(x));
      graph.fill(x, 5);
      session.submit(graph).then(
          [&, caller = std::this_thread::get_id()](const Report& report, const Error* error) {
            ++calls;
            EXPECT_NE(std::this_thread::get_id(), caller);
            EXPECT_EQ(error, nullptr);
            EXPECT_EQ(report.nodes, 2U);
            seen.set_value(x.to_vector());
          });
      ASSERT_TRUE(rendezvous.Arrives(0));
      EXPECT_EQ(calls, 0);
      rendezvous.Open();
      EXPECT_EQ(seen.get_future().get(), Ints(2, 5));
    }
    EXPECT_EQ(calls, 1);
  }
}

TEST_P(Conformance, CallbacksTakeErrorsAndEndedLaunchesAndAllRunBeforeTheClientGoes) {
  for (const Transport transport : kTransports) {
    int successes = 0;
    int refusals = 0;
    const auto count = [&](const Report&, const Error* error) {
      successes += error == nullptr;
      refusals += error != nullptr && error->details().task == 0U;
    };
    {
      Client session = daemon().Connect({.transport = transport});
      const auto x = session.zeros<int32_t>({2});
      const Prepared add = session.prepare(AddGraph(), {{"x", x}});
      Future ended = add.launch();
      ended.wait();
      ended.then(count);
      add.launch({{"x", x.slice(0, 1).broadcast({2})}}).then(count);
      for (int i = 0; i < 600; ++i) add.launch().then(count);  // More than are ever in flight.
      EXPECT_EQ(x.to_vector(), Ints(2, 601));
    }
    EXPECT_EQ(successes, 601);
    EXPECT_EQ(refusals, 1);
  }
}

}  // namespace
}  // namespace test
}  // namespace stfd
