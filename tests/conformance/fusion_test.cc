#include <bit>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

template <typename T>
std::vector<T> Noise(size_t count) {
  std::mt19937 dice(count);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(dice()) / 1e9F - 2;
  return values;
}

// Runs it here and in a daemon that optimises nothing, and compares all bits of the output.
template <typename T>
Report ExpectSameBits(
    Client& fusing, const std::string& backend, int64_t count,
    const std::function<void(Graph&, const View<T>& in, const View<T>& out)>& build) {
  Client plain = TestDaemon::Shared(backend, Unoptimized())->Connect();
  std::vector<std::string> results;
  Report report;
  for (Client* client : {&plain, &fusing}) {
    const Array<T> in = client->array(Noise<T>(count));
    const Array<T> out = client->zeros<T>({count});
    Graph graph;
    build(graph, in, out);
    report = client->submit(graph).wait();
    const std::vector<T> values = out.to_vector();
    results.emplace_back(reinterpret_cast<const char*>(values.data()), count * sizeof(T));
    if (client == &plain) {
      EXPECT_EQ(report.fused_tasks, 0U);
    }
  }
  EXPECT_TRUE(results[0] == results[1]);
  EXPECT_NE(results[0].find_first_not_of('\0'), std::string::npos);
  return report;
}

TEST_P(Fusion, AFillMapsAndAReductionBecomeOneKernelAndTheirTemporariesVanish) {
  constexpr int64_t kCount = 100'000;
  const auto x = client().array(Iota(kCount));
  const auto total = Single<int64_t>(client(), 0);
  Graph graph;
  const Data a = graph.temp<int32_t>({kCount});
  const Data b = graph.temp<int32_t>({kCount});
  graph.fill(a, 3).label("three");
  AddEach(graph, x, a);
  graph.map("y = 2 * x;", {{"x", read(a)}, {"y", write(b)}});
  Reduce(graph, b, reduce(total, Reduction::kSum));

  const Report report = Submit(graph);
  EXPECT_EQ(ValueOf(total), kCount * (kCount - 1) + 6 * kCount);
  EXPECT_EQ(report.fused_tasks, 4U);
  EXPECT_EQ(report.nodes, 2U);  // The second combines the blocks' sums.
  EXPECT_LT(report.arena_bytes, kCount * sizeof(int32_t));
  const std::string dot = client().draw(graph);
  EXPECT_TRUE(Contains(dot, "4 fused tasks") && Contains(dot, "three")) << dot;
}

template <typename T>
void ExpectOwnRounding(Client& client, const std::string& backend) {
  // A compiler would join the first pair into one rounding, and simplify each of the others.
  const Report report =
      ExpectSameBits<T>(client, backend, 5000, [](Graph& graph, auto& in, auto& out) {
        const Data t = graph.temp<T>({in.size()});
        graph.map("y = x * x;", {{"x", read(in)}, {"y", write(t)}});
        graph.map("y = t - x;", {{"x", read(in)}, {"t", read(t)}, {"y", write(out)}});
        for (const char* source :
             {"x *= a;", "x += 0.1f;", "x = x * a + a;", "x = -x;", "x -= a * a;", "x /= a;"})
          graph.map(source, {{"x", rw(out)}, {"a", T{1} / 3}});
      });
  EXPECT_EQ(report.fused_tasks, 8U);
}

TEST_P(Fusion, KeepsEachTasksRounding) {
  ExpectOwnRounding<float>(client(), backend());
  ExpectOwnRounding<double>(client(), backend());
}

TEST_P(Fusion, ValuesPassThroughTheTypesOfTheirTemporaries) {
  const Report report =
      ExpectSameBits<float>(client(), backend(), 5000, [](Graph& graph, auto& in, auto& out) {
        for (const DataType type :
             {DataType::kFloat16, DataType::kBfloat16, DataType::kInt8, DataType::kBool}) {
          const Data narrow = graph.temp(type, {in.size()});
          graph.map("y = 50 * x;", {{"x", read(in)}, {"y", write(narrow)}});
          graph.map("y += x;", {{"x", read(narrow)}, {"y", rw(out)}});
        }
      });
  EXPECT_EQ(report.nodes, 1U);
}

TEST_P(Fusion, KeepsTheOrderOfASumOfFloats) {
  const Report report =
      ExpectSameBits<float>(client(), backend(), 1'234'567, [](Graph& graph, auto& in, auto& out) {
        const Data squares = graph.temp<float>({in.size()});
        graph.map("y = x * x;", {{"x", read(in)}, {"y", write(squares)}});
        Reduce(graph, squares, reduce(out.slice(0, 1).reshaped({}), Reduction::kSum));
      });
  EXPECT_EQ(report.fused_tasks, 2U);
}

TEST_P(Fusion, KeepsTheRoundingOfADotProductThatABranchFollows) {
  const Report report =
      ExpectSameBits<float>(client(), backend(), 1'000'000, [](Graph& graph, auto& in, auto& out) {
        const View<float> x = in.slice(1, in.size());
        const Use total = reduce(out.slice(0, 1).reshaped({}), Reduction::kSum);
        graph.map("s = x * y;", {{"x", read(x)}, {"y", read(in.slice(0, x.size()))}, {"s", total}});
        graph.map("if (x > 0) z = sqrt(x);", {{"x", read(x)}, {"z", rw(out.slice(1, out.size()))}});
      });
  EXPECT_EQ(report.fused_tasks, 2U);
}

TEST_P(Fusion, AFillKeepsTheBitsOfANarrowNan) {
  const Half nan = std::bit_cast<Half>(uint16_t{0x7e01});
  const auto x = client().zeros<Half>({3});
  const auto value = Single<Half>(client(), nan);
  const auto y = client().zeros<int32_t>({3});
  Graph graph;
  graph.fill(x, read(value));
  graph.map("y = x != x;", {{"x", read(x)}, {"y", write(y)}});
  Submit(graph);
  EXPECT_TRUE(x.to_vector() == std::vector(3, nan));
  EXPECT_EQ(y.to_vector(), Ints(3, 1));
}

TEST_P(Fusion, FollowsHowTheBindingsOverlap) {
  Graph graph;
  const Data first = graph.data<int32_t>("first", {1000});
  const Data second = graph.data<int32_t>("second", {1000});
  graph.map("x = 2 * x + 1;", {{"x", rw(first)}});
  graph.map("x = 3 * x;", {{"x", rw(second)}});
  const Prepared prepared = client().prepare(graph);
  for (const int64_t shift : {1000, 0, 1, 1000}) {
    const auto x = client().array(Iota(2000));
    const Report report =
        prepared.launch({{"first", x.slice(0, 1000)}, {"second", x.slice(shift, shift + 1000)}})
            .wait();
    Ints expected = Iota(2000);
    for (int64_t i = 0; i < 1000; ++i) expected[i] = 2 * expected[i] + 1;
    for (int64_t i = 0; i < 1000; ++i) expected[shift + i] *= 3;
    EXPECT_EQ(x.to_vector(), expected) << shift;
    EXPECT_EQ(report.fused_tasks, shift == 1 ? 0U : 2U) << shift;
  }
}

TEST_P(Fusion, NewScalarsArraysAndSizesOnlyPatchTheFusedNode) {
  Graph graph;
  const Data x = graph.data<int32_t>("x", {graph.dim("n")});
  AddTo(graph, x, graph.param<int32_t>("a"));
  AddTo(graph, x, 100);
  const Prepared prepared = client().prepare(graph);
  for (const int32_t count : {5, 6, 300'000}) {
    const auto values = client().zeros<int32_t>({count});
    const Report report = prepared.launch({{"x", values}, {"a", count}}).wait();
    EXPECT_EQ(values.to_vector(), Ints(count, count + 100));
    EXPECT_EQ(report.nodes, 1U);
    EXPECT_EQ(report.cache, count == 5 ? CacheOutcome::kInstantiated : CacheOutcome::kUpdated);
  }
}

TEST_P(Fusion, SmallIndependentMapsOfOneKindShareALaunch) {
  std::vector<Array<int32_t>> arrays;
  Graph graph;
  for (int32_t count = 1; count < 2000; count += 99)
    AddTo(graph, arrays.emplace_back(client().zeros<int32_t>({count})), count);
  const Report report = Submit(graph);
  for (const auto& array : arrays) EXPECT_EQ(array.to_vector(), Ints(array.size(), array.size()));
  EXPECT_EQ(report.nodes, 1U);
  EXPECT_EQ(report.fused_tasks, arrays.size());
  EXPECT_TRUE(Contains(client().draw(graph), "21 batched tasks"));
}

TEST_P(Fusion, ALongChainBecomesAFewKernels) {
  const auto x = client().zeros<int32_t>({3});
  Graph graph;
  for (int32_t task = 1; task <= 1000; ++task) AddTo(graph, x, task);
  EXPECT_LE(Submit(graph).nodes, 8U);
  EXPECT_EQ(x.to_vector(), Ints(3, 500'500));
}

TEST_P(Fusion, TasksThatNothingReadsDoNotRun) {
  const auto x = client().array(Ints{1, 2});
  Graph graph;
  const Data dead = graph.temp<int32_t>({kWordsPerMiB});
  graph.fill(dead, 1);
  AddTo(graph, dead, 1);
  AddTo(graph, x, 1);
  const Report report = Submit(graph);
  EXPECT_EQ(x.to_vector(), (Ints{2, 3}));
  EXPECT_EQ(report.pruned_tasks, 2U);
  EXPECT_EQ(report.nodes, 1U);
  EXPECT_EQ(report.arena_bytes, 0U);
  EXPECT_TRUE(Contains(client().draw(graph), "pruned tasks: 2"));
}

TEST_P(Fusion, ADeadTaskStillReportsAnIndexOutOfBounds) {
  Graph graph;
  graph.parallel_for({Range(0, 3)}, "x(i) = 1;", {{"x", write(graph.temp<int32_t>({2}))}})
      .check_bounds();
  EXPECT_TRUE(Refused({.code = ErrorCode::kOutOfBounds, .task = 0}, [&] { Submit(graph); }));
}

TEST_P(Fusion, TheBodyOfALoopIsFusedButNotWithWhatSurroundsIt) {
  const auto x = client().zeros<int32_t>({4});
  Graph graph;
  AddTo(graph, x, 1);
  graph.repeat(3, [&] {
    AddTo(graph, x, 10);
    graph.map("x *= 2;", {{"x", rw(x)}});
  });
  AddTo(graph, x, 1000);
  EXPECT_EQ(Submit(graph).fused_tasks, 2U);
  EXPECT_EQ(x.to_vector(), Ints(4, 1148));
}

TEST_P(Fusion, AReturnEndsOnlyItsOwnTask) {
  const auto x = client().array(Ints{-1, 1});
  Graph graph;
  graph.map("if (x < 0) return; int t = 5; x += t;", {{"x", rw(x)}});
  graph.map("int t = 100; x += t; // The end.", {{"x", rw(x)}});
  EXPECT_EQ(Submit(graph).fused_tasks, 2U);
  EXPECT_EQ(x.to_vector(), (Ints{99, 106}));
}

TEST_P(Conformance, AHotGraphRunsUnfusedUntilItsKernelHasBeenCompiledAndItsPinPassesOn) {
  const TestDaemon own(backend());
  for (const Transport transport : kTransports) {
    Client client = own.Connect({.transport = transport});
    const auto x = client.zeros<int32_t>({7});
    Graph graph;
    AddTo(graph, x, 1);
    AddTo(graph, x, 2);
    const Prepared prepared = client.prepare(graph);
    int32_t launches = 0;
    const auto is_fused = [&] {
      const CachePolicy policy = ++launches == 1 ? CachePolicy::kPin : CachePolicy::kAuto;
      return prepared.launch({}, {.cache = policy}).wait().fused_tasks == 2;
    };
    ASSERT_TRUE(Eventually(is_fused));
    // The second client finds the work done.
    EXPECT_EQ(launches > 8, transport == kTransports[0]) << launches;
    EXPECT_EQ(x.to_vector(), Ints(7, 3 * launches));
    EXPECT_EQ(get_cache_stats(own.socket()).devices().at(0).pinned_entries(), 1U);
    flush_cache(own.socket());
    EXPECT_EQ(prepared.launch().wait().cache, CacheOutcome::kHit);
  }
}

TEST_P(Conformance, EachSwitchTurnsOffItsOptimization) {
  const auto report_with = [&](std::vector<std::string> flags) {
    flags.insert(flags.end(), {"--fuse-after", "0"});
    const TestDaemon own(backend(), flags);
    Client client = own.Connect();
    const auto x = client.zeros<int32_t>({9});
    Graph graph;
    graph.fill(graph.temp<int32_t>({1}), 1);
    for (const auto& view : {x.slice(0, 2), x.slice(2, 5)}) AddTo(graph, view, 1);
    for (int i = 0; i < 3; ++i) graph.map("x *= 2;", {{"x", rw(x)}});
    const Report report = client.submit(graph).wait();
    EXPECT_EQ(x.to_vector(), (Ints{8, 8, 8, 8, 8, 0, 0, 0, 0}));
    return report;
  };
  EXPECT_EQ(report_with({"--no-fusion"}).fused_tasks, 2U);
  EXPECT_EQ(report_with({"--no-batching"}).fused_tasks, 3U);
  const Report unpruned = report_with({"--no-pruning"});
  EXPECT_EQ(unpruned.pruned_tasks, 0U);
  EXPECT_EQ(unpruned.fused_tasks, 5U);
  EXPECT_EQ(report_with({"--no-fusion", "--no-batching"}).edges, 4U);
  EXPECT_GT(report_with({"--no-fusion", "--no-batching", "--no-edge-reduction"}).edges, 4U);
}

}  // namespace
}  // namespace stfd::test
