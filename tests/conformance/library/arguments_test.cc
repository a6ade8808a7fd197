// The sizes, views and numbers that every library task takes.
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

TEST_P(Library, EveryRoutineTakesSizesAroundTheBordersOfTiles) {
  Cases cases;
  for (const int64_t count : {0, 1, 2, 31, 32, 33}) Append(cases, Samples(count));
  // A tile is some number of items for each of 128 threads or more. The host has none.
  const int64_t step = on_gpu() ? 128 : 2048;
  for (int64_t border = step; border <= (on_gpu() ? 8192 : step);
       border += border < 2048 ? step : 2 * step) {
    for (const int64_t count : {border - 1, border, border + 1})
      Append(cases, AlgorithmSamples(count, count));
  }
  RunEach(cases);
}

TEST_P(Library, EveryAlgorithmTakesManyItems) {
  ForEach(AlgorithmSamples(0), [&](Trial& trial, const Case& sample) {
    const Case test = Like(sample, on_gpu() ? 2'500'003 : 70'001, 1);
    trial.Add(test.task, trial.Upload(test));
    trial.Run();
  });
}

TEST_P(Library, EveryArrayMayBeMisalignedStridedReversedTransposedOrATile) {
  Cases cases;
  for (int first = 1; first < kLayouts; ++first) {
    // All arrays alike, and each in another way.
    for (const int step : {0, 1}) {
      std::vector<Layout> layouts(kLayouts);
      for (int i = 0; i < kLayouts; ++i)
        layouts[i] = static_cast<Layout>((first + step * i) % kLayouts);
      for (Case& test : Samples(on_gpu() ? 9'001 : 301, first))
        cases.push_back(LaidOut(std::move(test), layouts));
    }
  }
  // Narrow elements are the furthest from what wide loads need.
  Dice dice(26);
  const Extents shape = {sizes().back()};
  for (const Layout layout : {Layout::kMisaligned, Layout::kTile}) {
    const Tensor bytes = dice.AnyValues(kInt8, shape);
    for (Case& test : Cases{ReduceCase(bytes, kInt64, Reduction::kSum),
                            ScanCase(dice.AnyValues(kUint8, shape), kInt32, {.inclusive = false}),
                            ScanByKeyCase(dice.Keys(kInt8, shape[0], 99),
                                          dice.AnyValues(kUint8, shape), kUint8, {}),
                            SortCase(bytes, false), SelectCase(bytes, dice.AnyValues(kBool, shape)),
                            HistogramCase(dice.AnyValues(kUint8, shape), kUint32, 256, 0, 256)})
      cases.push_back(LaidOut(std::move(test), {layout}));
  }
  RunEach(cases);
}

TEST_P(Library, WhatIsOnlyReadMayBeBroadcast) {
  Cases cases = Samples(500);
  std::erase_if(cases, [](const Case& test) { return test.task.modes[0] != 'r'; });
  ForEach(cases, [](Trial& trial, const Case& test) {
    Views views = trial.Upload(test);
    // Rows that are all alike make no triangle to solve with, so that takes one value throughout.
    const bool solves = test.task.name.ends_with("trsm");
    AnyView first = views[0].slice_axis(0, 0, 1);
    if (solves) first = first.slice_axis(1, 0, 1);
    views[0] = first.broadcast(views[0].shape());
    trial.Add(test.task, views);
    trial.Run();
  });
}

TEST_P(Library, AnOutputMayBeTheVeryArrayOfAnInput) {
  const int64_t count = sizes().back();
  Dice dice(27);
  Cases cases;
  for (const Layout layout : {Layout::kDense, Layout::kStrided}) {
    for (const char* name :
         {"exclusive scan", "inclusive scan_by_key", "sort_pairs", "select", "select_if"})
      cases.push_back(LaidOut(Sample(name, count), {layout}));
    cases.push_back(LaidOut(SortCase(dice.AnyValues(kInt8, {count}), false), {layout}));
    cases.push_back(
        LaidOut(SpmvCase(dice.Offsets(kInt32, 999, count), dice.Integers(kInt32, {count}, 0, 998),
                         dice.Integers(kFloat64, {count}), dice.Integers(kFloat64, {999}),
                         dice.Integers(kFloat64, {999}), 2, 3),
                {layout}));
    cases.push_back(LaidOut(MatmulCase(dice, kFloat32, {70, 70}, {70, 70}, {.beta = 2}), {layout}));
    cases.push_back(LaidOut(SyrkCase(dice, kFloat64, 70, 70, Triangle::kUpper, 1, 2), {layout}));
  }
  ForEach(cases, [](Trial& trial, const Case& test) {
    const std::string& modes = test.task.modes;
    for (size_t output = modes.find_first_not_of('r'); output < modes.size(); ++output) {
      for (size_t input = 0; modes[input] == 'r'; ++input) {
        const Tensor& from = test.arrays[input];
        if (from.type != test.arrays[output].type || from.shape != test.arrays[output].shape)
          continue;
        Trial in_place(trial.client());
        Views views = in_place.Upload(test);
        views[output] = views[input];
        in_place.Add(test.task, views);
        in_place.Run(CachePolicy::kAlways,
                     "with array " + std::to_string(input) + " as array " + std::to_string(output));
      }
    }
  });
}

TEST_P(Library, ANumberMayBeAParamASizeOrAnArrayThatAnEarlierTaskWrites) {
  Cases cases = Samples(200, 1);
  std::erase_if(cases, [](const Case& test) { return test.task.numbers.empty(); });
  ForEach(cases, [](Trial& trial, const Case& sample) {
    for (const std::string way : {"a param", "a param bound to an array", "an array", "a size"}) {
      const std::vector<std::string> names = {"first", "second"};
      const Views views = trial.Upload(sample);
      Graph graph;
      Arguments numbers;
      for (const Tensor& number : sample.task.numbers) {
        const std::string& name = names[numbers.size()];
        if (way == "a size") {
          numbers.emplace_back(graph.dim(name));
        } else if (way == "an array") {
          const Data cell = graph.temp(number.type, {});
          graph.fill(cell, graph.param(name, number.type));
          numbers.emplace_back(read(cell));
        } else {
          numbers.emplace_back(graph.param(name, number.type));
        }
      }
      sample.task.add(graph, Operands(views.begin(), views.end()), numbers);
      const Prepared prepared = trial.client().prepare(graph);

      for (const uint64_t seed : {2, 3}) {
        const Task task = Like(sample, 0, seed).task;
        std::vector<Binding> bindings;
        for (const Tensor& number : task.numbers) {
          const std::string& name = names[bindings.size()];
          bindings.push_back(way.ends_with("to an array") ? Binding(name, trial.Upload(number))
                                                          : Binding(name, ScalarOf(number)));
        }
        prepared.launch(bindings).wait();
        trial.Apply(task, views);
        trial.Verify("with " + way);
      }
    }
  });
}

TEST_P(Library, OneTasksResultIsTheNextOnesNumberInEveryRoundOfALoop) {
  const Case total = Sample("reduce", 100);
  ForEach({Sample("exclusive scan", 100)}, [&](Trial& trial, const Case& scan) {
    const Views views = trial.Upload(scan);
    const AnyView carry = trial.Upload(Number(kInt64, 5));
    trial.AddRepeat(3, [&] {
      scan.task.add(trial.graph(), {views[0], views[1]}, {read(carry)});
      trial.Expect([&] {
        Task task = scan.task;
        task.numbers = {trial.Read(carry)};
        trial.Apply(task, views);
      });
      trial.Add(total.task, {views[1], carry});
    });
    for (const CachePolicy policy : kBothPaths) trial.Run(policy);
  });
}

}  // namespace
}  // namespace stfd::test
