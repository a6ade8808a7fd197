#include <utility>

#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

TEST_P(Conformance, StepsAreHonouredInBothDirections) {
  const auto x = client().array(Iota(6));
  const auto y = client().zeros<int32_t>({6});
  Graph graph;
  AddTo(graph, x.slice(0, 6, 2), 10);
  graph.copy(x.slice(5, -1, -1), y);
  graph.fill(y.slice(4, 0, -3), -1);
  Submit(graph);
  EXPECT_EQ(x.to_vector(), (Ints{10, 1, 12, 3, 14, 5}));
  EXPECT_EQ(y.to_vector(), (Ints{5, -1, 3, 12, -1, 10}));
}

TEST_P(Conformance, TransposedAndBroadcastViewsAreRead) {
  const auto x = client().array(Iota(6), Extents{2, 3});
  const auto row = client().array(Ints{10, 20});
  const auto single = client().array(Ints{100}, Extents{});
  const auto y = client().zeros<int32_t>({3, 2});
  Graph graph;
  graph.map("y = x + row + single;", {{"x", read(x.transposed())},
                                      {"row", read(row.broadcast({3, 2}))},
                                      {"single", read(single)},
                                      {"y", write(y)}});
  Submit(graph);
  EXPECT_EQ(y.to_vector(), (Ints{110, 123, 111, 124, 112, 125}));
}

TEST_P(Conformance, ViewsOfEveryRankTakeNegativeStrides) {
  constexpr int64_t kShape[] = {2, 3, 2, 4, 2, 3};
  constexpr int64_t kStrides[] = {-1, 160, -2, 4, 16, -40};
  constexpr int64_t kFirst = 90;
  // Each element of `x` holds its own position.
  const auto x = client().array(Iota(500));
  Ints positions = {kFirst};
  for (size_t rank = 0; rank <= 6; ++rank) {
    if (rank > 0) {
      for (const int32_t outer : std::exchange(positions, {})) {
        for (int64_t i = 0; i < kShape[rank - 1]; ++i)
          positions.push_back(static_cast<int32_t>(outer + i * kStrides[rank - 1]));
      }
    }
    const Extents shape(std::span(kShape, rank));
    const Extents strides(std::span(kStrides, rank));
    const auto packed = client().zeros<int32_t>(shape);
    const auto spread = client().zeros<int32_t>({500});
    Graph graph;
    graph.copy(x.buffer().view<int32_t>(shape, kFirst * sizeof(int32_t), strides), packed);
    graph.copy(packed, spread.buffer().view<int32_t>(shape, kFirst * sizeof(int32_t), strides));
    Submit(graph);

    Ints expected(500);
    for (const int32_t position : positions) expected[position] = position;
    EXPECT_EQ(packed.to_vector(), positions) << "rank " << rank;
    EXPECT_EQ(spread.to_vector(), expected) << "rank " << rank;
  }
}

TEST_P(Conformance, EmptyViewsMakeNoNodes) {
  const auto none = client().zeros<int32_t>({0});
  const auto x = client().array(Iota(4));
  Graph graph;
  AddTo(graph, none, 1);
  AddTo(graph, x.buffer().view<int32_t>({1, 0, 2}), 1);
  graph.fill(x.slice(2, 2), 9);
  graph.copy(none, x.slice(4, 4));
  EXPECT_EQ(Submit(graph).nodes, 0U);
  EXPECT_EQ(Submit(Graph()).nodes, 0U);
  EXPECT_EQ(x.to_vector(), Iota(4));
  EXPECT_EQ(none.to_vector(), Ints());
}

TEST_P(Conformance, AWrittenViewMustNotOverlapItself) {
  const auto x = client().array(Iota(8));
  const Refusal refusal{.task = 0, .text = "overlaps itself"};
  EXPECT_TRUE(Refused(refusal, [&] { Submit(FillGraph(x.slice(0, 1).broadcast({4}), 9)); }));
  EXPECT_TRUE(
      Refused(refusal, [&] { Submit(FillGraph(x.buffer().view<int32_t>({2, 3}, 0, {2, 1}), 9)); }));
  // Its rows interleave, but share nothing.
  Submit(FillGraph(x.buffer().view<int32_t>({2, 3}, 0, {3, 2}), 9));
  EXPECT_EQ(x.to_vector(), (Ints{9, 1, 9, 9, 9, 9, 6, 9}));
}

TEST_P(Conformance, AWrittenViewMayEqualAReadOneButNotCrossIt) {
  const auto x = client().array(Iota(4));
  Graph graph;
  const Data from = graph.data<int32_t>("from", {3});
  graph.map("y = 2 * x;", {{"x", read(from)}, {"y", write(x.slice(1, 4))}});
  const Prepared twice = client().prepare(graph);
  twice.launch({{"from", x.slice(1, 4)}}).wait();
  EXPECT_TRUE(Refused({.task = 0, .text = "overlaps"},
                      [&] { twice.launch({{"from", x.slice(0, 3)}}).wait(); }));
  EXPECT_EQ(x.to_vector(), (Ints{0, 2, 4, 6}));
}

TEST_P(Conformance, AViewMustBeAlignedAndInsideItsBuffer) {
  const auto x = client().array(Iota(4));
  const Prepared add = client().prepare(AddGraph());
  const uint64_t id = x.buffer_id();
  for (const View<int32_t>& view :
       {View<int32_t>(id, 0, {5}), View<int32_t>(id, 4, {4}), View<int32_t>(id, 20, {0}),
        View<int32_t>(id, 2, {2}), View<int32_t>(id, 0, {3}, {2}), View<int32_t>(id, 4, {3}, {-1}),
        View<int32_t>(id, 0, {5}, {int64_t{1} << 62})}) {
    EXPECT_TRUE(Refused({}, [&] { add.launch({{"x", view}}).wait(); }));
  }
  EXPECT_EQ(x.to_vector(), Iota(4));
}

TEST_P(Conformance, AMapReachesEveryElementOfALargeArray) {
  constexpr int kCount = 1'000'003;
  const auto x = client().array(Iota(kCount));
  const Prepared add = client().prepare(AddGraph());
  add.launch({{"x", x}}).wait();
  add.launch({{"x", x.slice(kCount - 1, -1, -1)}}).wait();
  EXPECT_TRUE(x.to_vector() == Iota(kCount, 2));
}

TEST_P(Conformance, ParallelForVisitsOnlyItsBox) {
  const auto x = client().array(Iota(12), Extents{4, 3});
  const auto y = client().zeros<int32_t>({3, 4});
  const auto stencil = [&](const Range& rows, const Range& columns) {
    Graph graph;
    graph.parallel_for({rows, columns}, "y(i, j) += x(i, j - 1) + x(i, j + 1) + 100 * x.extent(1);",
                       {{"x", read(x.transposed())}, {"y", rw(y)}});
    return Submit(graph).nodes;
  };
  EXPECT_EQ(stencil(Range(1, 3), Range(1, 3)), 1U);
  EXPECT_EQ(stencil(Range(2, 2), Range(1, 3)), 0U);
  EXPECT_EQ(stencil(Range(3), Range(3, 1)), 0U);
  EXPECT_EQ(y.to_vector(), (Ints{0, 0, 0, 0, 0, 408, 414, 0, 0, 410, 416, 0}));
}

TEST_P(Conformance, ParallelForHasSixIndicesOfSixtyFourBits) {
  constexpr int64_t kFar = int64_t{1} << 40;
  const auto y = client().zeros<int32_t>({2, 3, 2, 2, 3, 2});
  const auto visits = client().zeros<int32_t>({});
  Graph graph;
  graph.parallel_for({Range(-2, 0), 3, 2, 2, 3, Range(kFar, kFar + 2)},
                     "y(i + 2, j, k, i3, i4, i5 - far) = (i0 + 2) * 72 + i1 * 24 + i2 * 12 + i3 * "
                     "6 + i4 * 2 + i5 % 2;"
                     "atomicAdd(&visits, 1);",
                     {{"y", write(y)}, {"visits", rw(visits)}, {"far", kFar}});
  Submit(graph);
  EXPECT_EQ(y.to_vector(), Iota(144));
  EXPECT_EQ(visits.to_vector(), Ints{144});
}

}  // namespace
}  // namespace stfd::test
