#include <vector>

#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

TEST_P(Conformance, ASlotLeftOutHasItsValueFromPrepareNotFromAnEarlierLaunch) {
  const auto usual = client().zeros<int32_t>({2});
  const auto other = client().zeros<int32_t>({3});
  const Prepared add = client().prepare(AddGraph(), {{"x", usual}, {"a", 10}});
  add.launch({{"x", other}, {"a", 500}}).wait();
  add.launch().wait();
  add.launch({{"a", 3}}).wait();
  add.launch({{"x", other}}).wait();
  EXPECT_EQ(usual.to_vector(), Ints(2, 13));
  EXPECT_EQ(other.to_vector(), Ints(3, 510));
}

TEST_P(Conformance, TwoPreparedCopiesOfAGraphKeepTheirOwnDefaults) {
  const auto x = client().zeros<int32_t>({1});
  const Prepared one = client().prepare(AddGraph(), {{"x", x}});
  const Prepared hundred = client().prepare(AddGraph(), {{"x", x}, {"a", 100}});
  for (const Prepared* prepared : {&one, &hundred, &one, &hundred, &one}) prepared->launch().wait();
  EXPECT_EQ(x.to_vector(), Ints{203});
}

TEST_P(Conformance, ASlotWithoutADefaultMustBeBoundEveryTime) {
  const auto x = client().zeros<int32_t>({2});
  Graph graph;
  const Data to = graph.data<int32_t>("to", {2});
  graph.fill(to, graph.param<int32_t>("value"));
  const Prepared fill = client().prepare(graph);
  fill.launch({{"to", x}, {"value", 1}}).wait();
  EXPECT_TRUE(Refused({.text = "not bound"}, [&] { fill.launch({{"to", x}}).wait(); }));
  EXPECT_TRUE(Refused({.text = "not bound"}, [&] { fill.launch({{"value", 2}}).wait(); }));
  EXPECT_EQ(x.to_vector(), Ints(2, 1));
}

TEST_P(Conformance, SizesFollowTheBoundShapeThroughZero) {
  const auto x = client().zeros<int32_t>({600});
  const Prepared add = client().prepare(AddGraph());
  Ints expected(600);
  for (const int count : {3, 600, 0, 1, 257}) {
    EXPECT_EQ(add.launch({{"x", x.slice(0, count)}}).wait().nodes, count == 0 ? 0U : 1U);
    for (int i = 0; i < count; ++i) ++expected[i];
  }
  EXPECT_EQ(x.to_vector(), expected);
}

TEST_P(Conformance, ComputedSizesAreWorkedOutForEachLaunch) {
  const auto x = client().zeros<int32_t>({20});
  const auto results = client().zeros<int32_t>({9});
  Graph graph;
  const Size n = graph.dim("n");
  const Size m = graph.dim("m");
  const Data data = graph.data<int32_t>("x", {n});
  const std::vector<Size> sizes = {n + m,           n - m,          n * m,
                                   floor_div(n, m), ceil_div(n, m), min(n, m),
                                   max(n, m),       data.extent(0), data.stride(0)};
  graph.fill(results, 0);
  for (int i = 0; i < std::ssize(sizes); ++i) AddTo(graph, results.slice(i, i + 1), sizes[i]);
  const Prepared prepared = client().prepare(graph);

  prepared.launch({{"x", x.slice(0, 7)}, {"m", 2}}).wait();
  EXPECT_EQ(results.to_vector(), (Ints{9, 5, 14, 3, 4, 2, 7, 7, 1}));
  prepared.launch({{"x", x.slice(19, 9, -2)}, {"m", -3}}).wait();
  EXPECT_EQ(results.to_vector(), (Ints{2, 8, -15, -2, -1, -3, 5, 5, -2}));
  EXPECT_TRUE(Refused({.text = "zero"}, [&] { prepared.launch({{"x", x}, {"m", 0}}).wait(); }));
  EXPECT_TRUE(Refused({.text = "overflow"},
                      [&] { prepared.launch({{"x", x}, {"m", int64_t{1} << 62}}).wait(); }));
}

TEST_P(Conformance, ComputedSizesShapeArraysAndBoxes) {
  Graph graph;
  const Size n = graph.dim("n");
  const Data x = graph.data<int32_t>("x", {n});
  const Data y = graph.data<int32_t>("y", {n - 1});
  graph.parallel_for({Range(1, n)}, "y(i - 1) = x(i) - x(i - 1);",
                     {{"x", read(x)}, {"y", write(y)}});
  const Prepared differences = client().prepare(graph);
  const auto squares = client().array(Ints{0, 1, 4, 9, 16});
  const auto out = client().zeros<int32_t>({4});

  differences.launch({{"x", squares}, {"y", out}}).wait();
  differences.launch({{"x", squares.slice(2, 5)}, {"y", out.slice(0, 2)}}).wait();
  EXPECT_TRUE(Refused({.text = "must be 4"}, [&] {
    differences.launch({{"x", squares}, {"y", out.slice(0, 3)}}).wait();
  }));
  EXPECT_EQ(out.to_vector(), (Ints{5, 7, 5, 7}));
}

TEST_P(Conformance, ABindingMustFitItsSlot) {
  const auto x = client().zeros<int32_t>({4});
  const auto floats = client().zeros<float>({4});
  const Prepared add = client().prepare(AddGraph(), {{"x", x}});
  const std::vector<std::vector<Binding>> wrong = {
      {{"x", floats}}, {{"x", x.reshaped({2, 2})}}, {{"x", 1}},           {{"a", x}},
      {{"a", 0.5}},    {{"a", ~uint64_t{0}}},       {{"a", 1}, {"a", 2}}, {{"n", 3}}};
  for (size_t i = 0; i < wrong.size(); ++i) {
    EXPECT_TRUE(Refused({}, [&] { add.launch(wrong[i]).wait(); })) << "case " << i;
  }
  EXPECT_TRUE(Refused({.text = "nobody"}, [&] { add.launch({{"nobody", 1}}).wait(); }));
  add.launch({{"a", 2.0}}).wait();
  EXPECT_EQ(x.to_vector(), Ints(4, 2));
}

TEST_P(Conformance, APreparedGraphIgnoresLaterChangesToItsGraph) {
  const auto x = client().zeros<int32_t>({1});
  Graph graph;
  AddTo(graph, x, 1);
  const Prepared prepared = client().prepare(graph);
  Submit(graph);
  AddTo(graph, x, 100);
  prepared.launch().wait();
  Submit(graph);
  EXPECT_EQ(x.to_vector(), Ints{103});
}

}  // namespace
}  // namespace stfd::test
