// What does not fit a routine is refused with the task's number, and nothing of the graph runs.
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/conformance/library/linear_algebra.h"
#include "tests/conformance/library/samples.h"

namespace stfd::test {
namespace {

// `add` adds the wrong task.
void RequireRefused(Client& client, const std::function<void(Graph&)>& add) {
  const auto witness = client.zeros<int32_t>({1});
  RequireRefusal({.task = 1}, [&] {
    Graph graph;
    graph.fill(witness, 1);
    add(graph);
    client.submit(graph).wait();
  });
  EXPECT_EQ(witness.to_vector()[0], 0);
}

void Refuse(Trial& trial, const Case& test) {
  const Views views = trial.Upload(test);
  RequireRefused(trial.client(), [&](Graph& graph) { AddTask(graph, test.task, views); });
  trial.Verify();
}

Case Retyped(Case test, const std::vector<int>& arrays, DataType type) {
  for (const int array : arrays) test.arrays[array] = Filled(type, test.arrays[array].shape, 0);
  return test;
}

Case Reshaped(Case test, const std::vector<std::pair<int, Extents>>& shapes) {
  for (const auto& [array, shape] : shapes)
    test.arrays[array] = Filled(test.arrays[array].type, shape, 0);
  return test;
}

TEST_P(Library, WrongTypesAreRefused) {
  using enum Reduction;
  Cases cases;
  const auto add = [&](const char* name, const std::vector<int>& arrays, DataType type) {
    cases.push_back(Retyped(Sample(name, 8), arrays, type));
  };
  add("reduce", {1}, kFloat32);
  for (const DataType type : {kUint32, kInt16, kFloat32}) {
    add("segmented_reduce", {1}, type);
    add("arg_min", {1}, type);
    add("arg_min", {2}, type);
    add("sort_pairs", {2}, type);
    add("sort_pairs", {3}, type);
    add("select", {2}, type);
    add("select", {3}, type);
    add("select_if", {2}, type);
    add("histogram with edges", {1}, type);
    for (const int array : {0, 1, 2, 3, 4}) add("spmv", {array}, type);
    for (const int array : {0, 1, 2, 3}) add("fp64 matmul", {array}, type);
    for (const int array : {0, 1}) {
      add("lower syrk", {array}, type);
      add("right lower trsm", {array}, type);
    }
  }
  add("segmented_reduce", {2}, kFloat64);
  add("select", {1}, kFloat32);
  add("spmv", {2, 3, 4}, kInt64);
  add("fp64 matmul", {0, 1, 2, 3}, kInt32);
  add("fp64 matmul", {0, 1}, kFloat16);
  add("fp64 matmul", {2, 3}, kFloat32);
  for (const DataType type : {kInt16, kFloat16}) {
    add("histogram", {1}, type);
    add("lower syrk", {0, 1}, type);
    add("right lower trsm", {0, 1}, type);
    add("lower potrf", {0}, type);
  }
  const Tensor x = Vector(kInt32, {1, 0});
  for (const auto& [reduction, result] : {std::pair{kSum, kBool},
                                          {kProduct, kBool},
                                          {kAnd, kFloat16},
                                          {kOr, kFloat64},
                                          {kXor, kBfloat16}}) {
    cases.push_back(ReduceCase(x, result, reduction));
    cases.push_back(ScanCase(x, result, {.reduction = reduction}));
    cases.push_back(ScanByKeyCase(x, x, result, {.reduction = reduction}));
  }
  cases.push_back(Retyped(SortCase(x, false), {1}, kUint32));
  ForEach(cases, Refuse);
}

TEST_P(Library, WrongRanksAndExtentsAreRefused) {
  Cases cases;
  for (const Case& sample : Samples(8)) {
    const std::string& name = sample.task.name;
    for (int array = 0; array < std::ssize(sample.arrays); ++array) {
      const Extents& shape = sample.arrays[array].shape;
      const bool any_shape = array == 0 && (name.starts_with("reduce") || name.starts_with("arg") ||
                                            name.starts_with("histogram"));
      if (any_shape) continue;
      std::vector<int64_t> higher(shape.begin(), shape.end());
      higher.insert(higher.begin(), name.ends_with("relu") && shape.size() == 2 ? 2 : 1, 1);
      cases.push_back(Reshaped(sample, {{array, Extents(higher)}}));
      if (shape.size() > 0) cases.push_back(Reshaped(sample, {{array, {}}}));

      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const bool any_extent = (name.starts_with("segmented") && array == 0) ||
                                name == "histogram" || (name == "spmv" && array == 3) ||
                                (name.ends_with("syrk") && array == 0 && axis == 1) ||
                                (name.ends_with("trsm") && array == 1 && axis == 0);
        for (const int64_t extent : {shape[axis] + 1, int64_t{0}}) {
          Extents other = shape;
          other[axis] = extent;
          if (!any_extent) cases.push_back(Reshaped(sample, {{array, other}}));
        }
      }
    }
  }
  const Case along = ReduceCase(Filled(kFloat32, {2, 3}, 0), kFloat32, Reduction::kSum, 1);
  const Case found = ArgReduceCase(Filled(kInt64, {2, 3}, 0), Reduction::kMin, true, 1);
  for (const Case& test : {along, found}) {
    cases.push_back(Reshaped(test, {{0, {2}}}));
    for (const Extents& shape : {Extents{}, {3}, {2, 1}})
      cases.push_back(Reshaped(test, {{std::ssize(test.arrays) - 1, shape}}));
  }
  Dice dice(28);
  const Case batch = MatmulCase(dice, kFloat32, {2, 3, 4}, {2, 4, 5});
  cases.push_back(Reshaped(batch, {{1, {3, 4, 5}}}));
  cases.push_back(Reshaped(batch, {{2, {3, 3, 5}}}));
  cases.push_back(Reshaped(batch, {{2, {3, 5}}}));
  cases.push_back(Reshaped(batch, {{1, {4}}, {2, {2, 3}}}));
  cases.push_back(Reshaped(batch, {{0, {4}}, {2, {2, 5}}}));
  cases.push_back(Reshaped(MatmulCase(dice, kFloat32, {3, 4}, {4}, {.bias = true}), {{2, {1}}}));
  cases.push_back(Reshaped(TrsmCase(dice, kFloat32, 3, 4, Triangle::kUpper, Side::kLeft, false, 1),
                           {{0, {4, 4}}}));
  ForEach(cases, Refuse);
}

TEST_P(Library, NoTaskIsSplitOrWritesWhatOverlapsItselfOrAPartOfAnInput) {
  const std::vector<Place> twice = {device(), device()};
  ForEach(Samples(30), [&](Trial& trial, const Case& test) {
    const Views views = trial.Upload(test);
    const auto refuse_with = [&](size_t array, const AnyView& view) {
      Views changed = views;
      changed[array] = view;
      RequireRefused(trial.client(), [&](Graph& graph) { AddTask(graph, test.task, changed); });
    };
    RequireRefused(trial.client(),
                   [&](Graph& graph) { AddTask(graph, test.task, views).split(twice); });
    const size_t output = test.task.modes.find_first_not_of('r');
    const AnyView& result = views[output];
    if (result.rank() > 0)
      refuse_with(output, result.slice_axis(0, 0, 1).broadcast(result.shape()));
    if (output > 0) {
      refuse_with(output, AnyView(views[0].buffer_id(), views[0].offset_bytes() + 8, result.type(),
                                  result.shape()));
    }
    trial.Verify();
  });
}

TEST_P(Library, WrongNumbersAndOptionsAreRefused) {
  const auto x = client().zeros<int64_t>({4});
  const auto y = client().zeros<int64_t>({4});
  const auto count = client().zeros<int64_t>({});
  const auto a = client().zeros<double>({2, 2});
  const auto c = client().zeros<double>({2, 2});
  const std::vector<std::function<void(Graph&)>> cases = {
      [&](Graph& g) { g.scan(x, y, {.op = "a + b", .inclusive = false}); },
      [&](Graph& g) { g.scan_by_key(x, x, y, {.op = "a + b", .inclusive = false}); },
      [&](Graph& g) { g.scan(x, y, {.op = ""}); },
      [&](Graph& g) { g.scan(x, y, {.op = static_cast<Reduction>(99)}); },
      [&](Graph& g) { g.scan(x, y, {.initial = g.param<int32_t>("narrow", 0)}); },
      [&](Graph& g) { g.scan(x, y, {.initial = read(x)}); },
      [&](Graph& g) { g.scan(x, y, {.initial = read(a.select(0, 0).select(0, 0))}); },
      [&](Graph& g) { g.reduce(x, count, Reduction::kSum, 256); },
      [&](Graph& g) { g.arg_min(x, count, {.axis = 1}); },
      [&](Graph& g) { g.histogram(x, y, g.param<double>("real", 0), 4); },
      [&](Graph& g) { g.histogram(a, y, 0.0, read(count)); },
      [&](Graph& g) { g.matmul(a, a, c, {.alpha = g.param<Half>("narrow", Half(1.0F))}); },
      [&](Graph& g) { g.matmul(a, a, c, {.activation = static_cast<Activation>(3)}); },
      [&](Graph& g) { g.syrk(a, c, {.beta = read(a)}); },
      // Temporaries that nothing has written.
      [&](Graph& g) { g.sort(g.temp<int64_t>({4}), y); },
      [&](Graph& g) { g.matmul(a, a, g.temp<double>({2, 2}), {.beta = 1.0}); },
      [&](Graph& g) { g.potrf(g.temp<double>({2, 2})); },
  };
  for (size_t i = 0; i < cases.size(); ++i)
    EXPECT_NO_THROW(RequireRefused(client(), cases[i])) << "case " << i;

  EXPECT_TRUE(Refused({.text = "predicate"}, [&] { Graph().select_if(x, y, count, ""); }));
  EXPECT_TRUE(Refused({}, [&] {
    Graph graph;
    graph.scan(x, y, {.initial = 0.5});
    Submit(graph);
  }));
}

}  // namespace
}  // namespace stfd::test
