// reduce, segmented_reduce, arg_min and arg_max.
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/support/checks.h"

namespace stfd::test {
namespace {

using enum Reduction;

struct ReduceKind {
  Reduction reduction;
  DataType values;
  DataType result;
};

TEST_P(Library, ReduceHasEveryOperatorAndConvertsToTheResultsType) {
  constexpr ReduceKind kKinds[] = {
      {kSum, kFloat32, kFloat32},   {kSum, kInt8, kInt64},        {kSum, kFloat16, kFloat16},
      {kSum, kBool, kUint32},       {kProduct, kUint16, kUint16}, {kProduct, kInt32, kFloat64},
      {kMin, kBfloat16, kBfloat16}, {kMax, kUint64, kUint64},     {kMax, kFloat64, kFloat64},
      {kAnd, kInt16, kInt16},       {kOr, kUint8, kBool}};
  Dice dice(1);
  Cases cases;
  for (const int64_t count : sizes()) {
    for (const auto& [reduction, values, result] : kKinds)
      cases.push_back(
          ReduceCase(dice.InputsOf(reduction, values, result, {count}), result, reduction));
  }
  // Sums in fp16 would stop growing at 2,048.
  cases.push_back(ReduceCase(Filled(kFloat16, {8192}, 1), kFloat16, kSum));
  cases.push_back(ReduceCase(Vector(kFloat32, {1, kInfinity, 2}), kFloat32, kSum));
  cases.push_back(ReduceCase(Vector(kFloat32, {1, kNan, 2}), kFloat32, kSum));
  for (const Reals& values : {Reals{kNan, -3, -kNan, 2, kNan}, Reals(300, kNan), Reals{-kInfinity},
                              Reals{kInfinity, kNan}}) {
    cases.push_back(ReduceCase(Vector(kBfloat16, values), kBfloat16, kMin));
    cases.push_back(ReduceCase(Vector(kFloat64, values), kFloat64, kMax));
  }
  RunEach(cases);
}

// With long, short and empty lines, many and few, next to each other in memory and far apart.
std::vector<std::pair<Extents, Axis>> ShapesAndAxes() {
  std::vector<std::pair<Extents, Axis>> result = {{{}, {}}};
  for (const Extents& shape :
       {Extents{300}, {3, 5003}, {5003, 3}, {33, 1, 65}, {4, 0, 3}, {2, 3, 2, 1, 4, 5}}) {
    result.emplace_back(shape, Axis());
    for (uint32_t axis = 0; axis < shape.size(); ++axis) result.emplace_back(shape, axis);
  }
  return result;
}

TEST_P(Library, ReduceAndArgReduceWorkAlongEveryAxis) {
  Dice dice(2);
  Cases cases;
  for (const auto& [shape, axis] : ShapesAndAxes()) {
    Tensor holes = dice.Choices(kFloat64, shape, {kNan, kNan, -1, 0, -0.0, 2.5, -kInfinity});
    const Layout layout = cases.size() % 3 == 0 ? Layout::kDense : Layout::kTransposedTile;
    cases.push_back(ReduceCase(dice.Integers(kFloat32, shape), kFloat32, kSum, axis));
    cases.push_back(LaidOut(ReduceCase(holes, kFloat64, kMax, axis), {layout}));
    cases.push_back(LaidOut(ArgReduceCase(std::move(holes), kMax, true, axis), {layout}));
    cases.push_back(ArgReduceCase(dice.Integers(kInt64, shape, 0, 999), kMin, true, axis));
  }
  RunEach(cases);
}

TEST_P(Library, AFloatingPointSumIsAccurateAndHasTheSameBitsEveryTime) {
  Dice dice(3);
  const int64_t count = sizes().back();
  Tensor values = dice.Fractions(kFloat32, {count});
  for (Real& value : values.values) value = Convert(value + 1, kFloat32);
  Cases cases = {ReduceCase(values, kFloat32, kSum),
                 SegmentedReduceCase(values, dice.Offsets(kInt64, 9, count), kFloat32, kSum)};
  values.shape = {count / 4, 4};
  values.values.resize(values.shape.count());
  cases.push_back(ReduceCase(values, kFloat32, kSum, 0));
  for (Case& test : cases) test.task.tolerance = 1e-4;

  ForEach(cases, [](Trial& trial, const Case& test) {
    std::vector<std::vector<std::byte>> results;
    for (const Layout layout : {Layout::kDense, Layout::kMisaligned, Layout::kStrided}) {
      const Views views = trial.Upload(LaidOut(test, {layout, Layout::kDense}));
      const Array<float> copy = trial.client().zeros<float>(views.back().shape());
      Graph graph;
      AddTask(graph, test.task, views);
      graph.copy(views.back(), copy);
      for (const CachePolicy policy : kBothPaths) {
        trial.client().submit(graph, {.cache = policy}).wait();
        copy.buffer().read(results.emplace_back(copy.buffer().size()));
        EXPECT_TRUE(results.back() == results.front()) << "run " << results.size();
      }
      trial.Apply(test.task, views);
    }
    trial.Verify();
  });
}

TEST_P(Library, SegmentsMayBeEmptyLongOrLeaveValuesOut) {
  constexpr std::pair<ReduceKind, DataType> kKinds[] = {{{kSum, kFloat32, kFloat32}, kInt64},
                                                        {{kSum, kUint8, kInt32}, kInt32},
                                                        {{kMin, kFloat16, kFloat16}, kInt32},
                                                        {{kProduct, kUint32, kUint32}, kInt64}};
  Dice dice(4);
  Cases cases;
  const auto add = [&](int64_t count, const Reals& offsets) {
    for (const auto& [kind, offset_type] : kKinds) {
      cases.push_back(
          SegmentedReduceCase(dice.InputsOf(kind.reduction, kind.values, kind.result, {count}),
                              Vector(offset_type, offsets), kind.result, kind.reduction));
    }
  };
  for (const int64_t count : sizes()) {
    for (const int64_t segments : {int64_t{1}, int64_t{12}, count + 2})
      add(count, dice.Offsets(kInt64, segments, count).values);
  }
  add(10, {3, 3, 7, 8});
  add(10, {10, 10});
  add(10, {4});
  cases.push_back(SegmentedReduceCase(Vector(kFloat16, {kNan, 2, kNan, kNan, -1, kNan}),
                                      Vector(kInt32, {0, 2, 4, 6}), kFloat16, kMin));
  RunEach(cases);
}

TEST_P(Library, OffsetsThatFallOrLieOutsideTheValuesFailTheLaunch) {
  const auto with = [](const Reals& offsets) {
    return SegmentedReduceCase(Filled(kFloat32, {10}, 1), Vector(kInt64, offsets), kFloat32, kSum);
  };
  ExpectFailures(
      with({0, 4, 4, 10}),
      {with({0, 5, 4, 10}), with({-1, 4, 4, 10}), with({0, 4, 4, 11}), with({11, 11, 11, 11}),
       with({0, 4, 4, 0x1p32 + 5}), with({Lowest(kInt64), 4, 4, Highest(kInt64)})},
      ErrorCode::kOutOfBounds);
  const auto of_nothing = [](Real end) {
    return SegmentedReduceCase(Vector(kUint8, {}), Vector(kInt32, {0, end}), kInt32, kSum);
  };
  ExpectFailures(of_nothing(0), {of_nothing(1), of_nothing(Highest(kInt32))},
                 ErrorCode::kOutOfBounds);
}

// Summing every rising pair would take 10^14 loads.
TEST_P(Library, OffsetsThatFallAgainAndAgainAreNotAllFollowed) {
  constexpr int64_t kValues = 100'000'000;
  const Array<uint8_t> values = client().zeros<uint8_t>({kValues});
  for (const int64_t segments : {300'000, 2'000'000}) {
    std::vector<int32_t> zigzag(segments + 1);
    for (int64_t i = 1; i <= segments; i += 2) zigzag[i] = kValues;
    const Array<int32_t> offsets = client().array(zigzag);
    const Array<int32_t> sums = client().zeros<int32_t>({segments});
    Graph graph;
    graph.segmented_reduce(values, offsets, sums, kSum);
    EXPECT_EQ(ErrorOf([&] { client().submit(graph).wait(); }).code(), ErrorCode::kOutOfBounds);
  }
}

TEST_P(Library, ArgReduceFindsTheFirstOfEqualElementsAndSkipsNan) {
  Dice dice(5);
  Cases cases;
  for (const int64_t count : sizes()) {
    cases.push_back(ArgReduceCase(dice.AnyValues(kInt8, {count}), kMax, false));
    cases.push_back(ArgReduceCase(dice.AnyValues(kUint32, {count}), kMin, false));
    cases.push_back(ArgReduceCase(dice.AnyValues(kFloat16, {count}), kMin, true));
    cases.push_back(ArgReduceCase(dice.AnyValues(kBool, {count}), kMax, true));
    // An element that equals the starting value is found all the same.
    cases.push_back(ArgReduceCase(Filled(kInt64, {count}, Highest(kInt64)), kMin, true));
    for (const Reals& choices :
         {Reals{kNan}, Reals{kNan, kNan, -kNan, -kInfinity}, Reals{-1, kNan, 0, -0.0}})
      cases.push_back(ArgReduceCase(dice.Choices(kFloat64, {count}, choices), kMax, true));
    if (count == 0) continue;
    Tensor last = Filled(kFloat64, {count}, 1);
    last.values.back() = 1 + 0x1p-52;
    cases.push_back(ArgReduceCase(std::move(last), kMax, true));
  }
  RunEach(cases);
}

}  // namespace
}  // namespace stfd::test
