#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/support/rendezvous.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {
namespace {

using NodesAndEdges = std::pair<uint32_t, uint32_t>;

NodesAndEdges ShapeOf(const Report& report) { return {report.nodes, report.edges}; }

TEST_P(Conformance, EdgesThatOthersImplyAreLeftOut) {
  const auto a = client().zeros<int32_t>({2});
  const auto b = client().zeros<int32_t>({2});
  const auto c = client().zeros<int32_t>({2});
  Graph diamond;
  diamond.fill(a, 1);
  diamond.copy(a, b);
  diamond.copy(a, c);
  diamond.fill(a, 2);
  EXPECT_EQ(ShapeOf(Submit(diamond)), NodesAndEdges(4, 4));
  EXPECT_EQ(a.to_vector(), Ints(2, 2));
  EXPECT_EQ(b.to_vector(), Ints(2, 1));
  EXPECT_EQ(c.to_vector(), Ints(2, 1));
}

TEST_P(Conformance, DisjointTilesOfAMatrixHaveNoEdges) {
  const auto matrix = client().zeros<int32_t>({4, 4});
  Graph graph;
  for (int tile = 0; tile < 4; ++tile) {
    const int row = tile / 2 * 2;
    const int column = tile % 2 * 2;
    graph.fill(matrix.slice(row, row + 2).slice_axis(1, column, column + 2), tile);
  }
  EXPECT_EQ(ShapeOf(Submit(graph)), NodesAndEdges(4, 0));
  AddTo(graph, matrix.select(1, 3), 10);  // A column through two tiles.
  EXPECT_EQ(ShapeOf(Submit(graph)), NodesAndEdges(5, 2));
  EXPECT_EQ(matrix.to_vector(), (Ints{0, 0, 1, 11, 0, 0, 1, 11, 2, 2, 3, 13, 2, 2, 3, 13}));
}

TEST_P(Conformance, SlotsThatComeToOverlapAreOrdered) {
  const auto x = client().zeros<int32_t>({6});
  Graph graph;
  graph.fill(graph.data<int32_t>("first", {3}), 5);
  AddTo(graph, graph.data<int32_t>("second", {3}), 1);
  const Prepared prepared =
      client().prepare(graph, {{"first", x.slice(0, 3)}, {"second", x.slice(3, 6)}});
  EXPECT_EQ(prepared.launch().wait().edges, 0U);
  EXPECT_EQ(prepared.launch({{"second", x.slice(2, 5)}}).wait().edges, 1U);
  EXPECT_EQ(x.to_vector(), (Ints{5, 5, 6, 2, 2, 1}));
  EXPECT_EQ(prepared.launch({{"second", x.slice(0, 3)}}).wait().edges, 1U);
  EXPECT_EQ(x.to_vector(), (Ints{6, 6, 6, 2, 2, 1}));
  EXPECT_EQ(prepared.launch().wait().edges, 0U);
  EXPECT_EQ(x.to_vector(), (Ints{5, 5, 5, 3, 3, 2}));
}

TEST_P(Conformance, AGraphOfSeveralSegmentsRunsInOrderAndIsPatchedAnywhere) {
  constexpr int kSteps = 1250;
  const auto x = client().zeros<int32_t>({kSteps + 1});
  Graph graph;
  const Param late = graph.param<int64_t>("late", 1);
  for (int step = 0; step < kSteps; ++step) {
    graph.copy(x.slice(step, step + 1), x.slice(step + 1, step + 2));
    AddTo(graph, x.slice(step + 1, step + 2), step == kSteps - 1 ? Argument(late) : Argument(1));
  }
  const Prepared prepared = client().prepare(graph);
  EXPECT_EQ(ShapeOf(prepared.launch().wait()), NodesAndEdges(2 * kSteps, 2 * kSteps - 1));
  Ints expected = Iota(kSteps + 1);
  EXPECT_EQ(x.to_vector(), expected);

  EXPECT_EQ(prepared.launch({{"late", 8}}).wait().nodes_patched, 1U);
  expected.back() += 7;
  EXPECT_EQ(x.to_vector(), expected);

  x.write(Ints{50});
  prepared.launch({}, {.cache = CachePolicy::kNever}).wait();
  EXPECT_EQ(x.to_vector(), Iota(kSteps + 1, 50));
}

TEST_P(Conformance, IndependentTasksRunAtTheSameTime) {
  Rendezvous rendezvous;
  Graph graph;
  for (int seat = 0; seat < 3; ++seat) rendezvous.Add(client(), graph, seat, (seat + 1) % 3);
  const Prepared prepared = client().prepare(graph);
  for (const CachePolicy policy :
       {CachePolicy::kAlways, CachePolicy::kAlways, CachePolicy::kNever}) {
    rendezvous.Reset();
    const Report report = prepared.launch({}, {.cache = policy}).wait();
    for (int seat = 0; seat < 3; ++seat)
      EXPECT_TRUE(rendezvous.Met(seat)) << report.cache << ", seat " << seat;
  }
}

TEST_P(Conformance, IndependentLaunchesOfOneClientRunAtTheSameTime) {
  const auto shared = client().zeros<int32_t>({4});
  Rendezvous rendezvous;
  std::vector<Prepared> prepared;
  for (int seat = 0; seat < 2; ++seat) {
    Graph graph;
    rendezvous.Add(client(), graph, seat, 1 - seat, read(shared));  // Readers have no hazard.
    prepared.push_back(client().prepare(graph));
  }
  Future first = prepared[0].launch();
  prepared[1].launch().wait();
  first.wait();
  EXPECT_TRUE(rendezvous.Met(0));
  EXPECT_TRUE(rendezvous.Met(1));
}

TEST_P(Conformance, TwoClientsRunTheSameGraphAtTheSameTime) {
  static int runs = 0;
  const int tasks = 5 + runs++;  // So that the daemon has no executable for it yet.
  Client other = daemon().Connect();
  Rendezvous rendezvous;
  std::vector<Array<int32_t>> results;
  std::vector<Prepared> prepared;
  for (int seat = 0; Client* each : {&client(), &other}) {
    const Array<int32_t>& result = results.emplace_back(each->zeros<int32_t>({2}));
    Graph graph;
    rendezvous.Add(*each, graph, seat, 1 - seat, rw(result));
    for (int i = 0; i < tasks; ++i) AddTo(graph, result, seat + 1);
    prepared.push_back(each->prepare(graph));
    ++seat;
  }
  for (int round = 1; round <= 2; ++round) {
    rendezvous.Reset();
    Future first = prepared[0].launch();
    ASSERT_TRUE(rendezvous.Arrives(0));
    const Report second = prepared[1].launch().wait();
    first.wait();
    EXPECT_TRUE(rendezvous.Met(0));
    EXPECT_TRUE(rendezvous.Met(1));
    // It gets an executable of its own, and finds that again.
    EXPECT_EQ(second.cache, round == 1 ? CacheOutcome::kInstantiated : CacheOutcome::kHit);
    EXPECT_EQ(second.reason, round == 1 ? CacheReason::kAllBusy : CacheReason::kNone);
    EXPECT_EQ(results[0].to_vector(), Ints(2, tasks * round));
    EXPECT_EQ(results[1].to_vector(), Ints(2, 2 * tasks * round));
  }
}

// Launches a copy that is held back, and then `later`. Returns whether that ended first, given
// `time` to do so.
bool OvertakesACopy(Client& client, const AnyView& from, const AnyView& to, const Graph& later,
                    std::chrono::nanoseconds time) {
  Rendezvous rendezvous;
  Graph earlier;
  rendezvous.Add(client, earlier, 0, Rendezvous::kTest, rw(to));
  earlier.copy(from, to);
  const Prepared first = client.prepare(earlier);
  const Prepared second = client.prepare(later);
  Future held = first.launch();
  Future next = second.launch();
  const bool overtook = next.wait_for(time);
  rendezvous.Open();
  held.wait();
  const Report report = next.wait();
  EXPECT_TRUE(rendezvous.Met(0)) << "the later launch was " << report.cache << ", queued for "
                                 << report.queued.count() << " ns, built for "
                                 << report.building.count() << " and ran for "
                                 << report.running.count();
  return overtook;
}

TEST_P(Conformance, ALaunchWaitsForAnEarlierOneOnlyIfTheyConflict) {
  const auto x = client().array(Iota(4, 1));
  const auto word = [&](int index) { return x.slice(index, index + 1); };
  const auto overtakes = [&](const Graph& later, std::chrono::nanoseconds time) {
    x.write(Iota(4, 1));
    return OvertakesACopy(client(), word(0), word(1), later, time);
  };
  EXPECT_FALSE(overtakes(CopyGraph(word(1), word(2)), kGlance));
  EXPECT_EQ(x.to_vector(), (Ints{1, 1, 1, 4})) << "read after write";
  EXPECT_FALSE(overtakes(FillGraph(word(0), 9), kGlance));
  EXPECT_EQ(x.to_vector(), (Ints{9, 1, 3, 4})) << "write after read";
  EXPECT_FALSE(overtakes(FillGraph(word(1), 9), kGlance));
  EXPECT_EQ(x.to_vector(), (Ints{1, 9, 3, 4})) << "write after write";
  EXPECT_TRUE(overtakes(CopyGraph(word(0), word(2)), kPatience));
  EXPECT_EQ(x.to_vector(), (Ints{1, 1, 1, 4})) << "read after read";
}

TEST_P(Conformance, TwoNamesForTheSameBytesConflict) {
  const SharedMemory memory(4);
  const Array<int32_t> low = memory.Lend(client(), 0, 3);
  const Array<int32_t> high = memory.Lend(client(), 2, 2);
  Graph graph;
  graph.fill(low, 5);
  AddTo(graph, high, 1);
  EXPECT_EQ(Submit(graph).edges, 1U);
  EXPECT_EQ(high.to_vector(), (Ints{6, 1}));

  EXPECT_FALSE(OvertakesACopy(client(), low.slice(0, 1), low.slice(2, 3),
                              FillGraph(high.slice(0, 1), 9), kGlance));
  EXPECT_TRUE(OvertakesACopy(client(), low.slice(2, 3), low.slice(0, 1),
                             FillGraph(high.slice(1, 2), 8), kPatience));
  EXPECT_EQ(Ints(memory.words().begin(), memory.words().end()), (Ints{9, 5, 9, 8}));
}

TEST_P(Conformance, ReadsWritesAndReleasesComeAfterEarlierLaunches) {
  const auto overwritten = client().array(Ints{1});
  auto released = client().array(Ints{2});
  const auto results = client().zeros<int32_t>({2});
  Rendezvous rendezvous;
  Graph graph;
  rendezvous.Add(client(), graph, 0, Rendezvous::kTest, rw(results));
  graph.copy(overwritten, results.slice(0, 1));
  graph.copy(released, results.slice(1, 2));
  Future launch = client().submit(graph);

  auto reading = std::async(std::launch::async, [&] { return results.to_vector(); });
  auto writing = std::async(std::launch::async, [&] { overwritten.write(Ints{-1}); });
  Future release = released.release();
  const auto newcomer = client().array(Ints{-2});  // It would take the released one's place.
  std::this_thread::sleep_for(kGlance);
  rendezvous.Open();

  EXPECT_EQ(reading.get(), (Ints{1, 2}));
  writing.get();
  release.wait();
  launch.wait();
  EXPECT_TRUE(rendezvous.Met(0));
  EXPECT_EQ(overwritten.to_vector(), Ints{-1});
}

}  // namespace
}  // namespace stfd::test
