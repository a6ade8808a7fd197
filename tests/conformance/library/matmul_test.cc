#include <optional>
#include <utility>
#include <vector>

#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/conformance/library/linear_algebra.h"

namespace stfd::test {
namespace {

// Of the factors, and of the result.
constexpr std::pair<DataType, DataType> kMatmulTypes[] = {
    {kFloat16, kFloat16}, {kBfloat16, kBfloat16}, {kFloat32, kFloat32},
    {kFloat64, kFloat64}, {kFloat16, kFloat32},   {kBfloat16, kFloat32}};

TEST_P(Library, MatmulHasEveryEpilogueInEveryTypeAndOrder) {
  using enum Activation;
  Dice dice(16);
  Cases cases;
  for (const auto& [type, result] : kMatmulTypes) {
    for (MatmulKind kind : std::vector<MatmulKind>{
             {.alpha = -2},
             {.beta = 0},
             {.alpha = 0, .beta = 3},
             {.bias = true},
             {.beta = -1, .activation = kRelu},
             {.beta = 0, .bias = true, .activation = kRelu},
             {.alpha = 0.125, .activation = kGelu},
             {.alpha = 0.125, .beta = 0.25, .bias = true, .activation = kGelu}}) {
      kind.result = result;
      cases.push_back(MatmulCase(dice, type, {16, 24}, {24, 40}, kind));
      const Case odd = MatmulCase(dice, type, {5, 7}, {7, 3}, kind);
      cases.push_back(LaidOut(odd, {Layout::kMisaligned}));
      cases.push_back(LaidOut(odd, {Layout::kTransposed}));
    }
  }
  RunEach(cases);
}

TEST_P(Library, MatmulTakesEachArrayInEitherOrderAndAsATileWithoutACopy) {
  using enum Layout;
  Dice dice(17);
  Cases cases;
  for (const DataType type : kFloatTypes) {
    for (const bool tiles : {false, true}) {
      for (int orders = 0; orders < 8; ++orders) {
        const auto layout = [&](int array) {
          if ((orders >> array & 1) != 0) return tiles ? kTransposedTile : kTransposed;
          return tiles ? kTile : kDense;
        };
        cases.push_back(LaidOut(MatmulCase(dice, type, {24, 16}, {16, 32}, {.beta = 2}),
                                {layout(0), layout(1), layout(2)}));
      }
    }
  }
  ForEach(cases, [](Trial& trial, const Case& test) {
    trial.Add(test.task, trial.Upload(test));
    EXPECT_EQ(trial.Run().nodes, 1U);
  });
}

TEST_P(Library, MatmulTakesBatchesVectorsAndEmptyAxes) {
  const std::vector<std::pair<Extents, Extents>> shapes = {{{3, 5, 8}, {3, 8, 4}},
                                                           {{3, 5, 8}, {8, 4}},
                                                           {{5, 8}, {3, 8, 4}},
                                                           {{1, 5, 8}, {1, 8, 4}},
                                                           {{5, 8}, {8}},
                                                           {{8}, {8, 4}},
                                                           {{8}, {8}},
                                                           {{1, 1}, {1, 1}},
                                                           {{5, 1}, {1, 4}},
                                                           {{1, 8}, {8, 4}},
                                                           {{5, 8}, {8, 1}},
                                                           {{5, 0}, {0, 4}},
                                                           {{2, 5, 0}, {0, 4}},
                                                           {{5, 0}, {0}},
                                                           {{0, 8}, {8, 4}},
                                                           {{5, 8}, {8, 0}},
                                                           {{0, 5, 8}, {8, 4}},
                                                           {{0}, {0}},
                                                           {{1, 5, 8}, {3, 8, 4}}};
  Dice dice(18);
  Cases cases;
  for (const auto& [a, b] : shapes) {
    const MatmulKind full = {
        .alpha = 2, .beta = -1, .bias = a.size() + b.size() > 2, .activation = Activation::kRelu};
    for (const DataType type : {kFloat16, kFloat64}) {
      cases.push_back(MatmulCase(dice, type, a, b));
      for (const Layout layout : {Layout::kDense, Layout::kTransposedTile, Layout::kStrided})
        cases.push_back(LaidOut(MatmulCase(dice, type, a, b, full), {layout}));
    }
  }
  cases.push_back(MatmulCase(dice, kFloat32, {5, 0}, {0, 4}, {.beta = 0}));
  // More entries than a grid has along y or z.
  cases.push_back(MatmulCase(dice, kFloat32, {66'000, 1, 2}, {66'000, 2, 1}));
  RunEach(cases);
}

TEST_P(Library, MatmulSumsWithAllTheDigitsOfFloat32OrFloat64) {
  Dice dice(19);
  Cases cases;
  for (const auto& [type, result] : kMatmulTypes) {
    // Sums in 16 bits would stop growing.
    Case ones = MatmulCase(dice, type, {8, 4096}, {4096, 8}, {.result = result});
    for (const int i : {0, 1}) ones.arrays[i] = Filled(type, ones.arrays[i].shape, 1);
    cases.push_back(std::move(ones));
    // Factors that were rounded, as to TF32, would be off by far more.
    const int64_t side = on_gpu() ? 200 : 40;
    Case fine = MatmulCase(dice, type, {side, 136}, {136, side + 8}, {.result = result});
    for (const int i : {0, 1}) fine.arrays[i] = dice.Fractions(type, fine.arrays[i].shape);
    cases.push_back(Within((size_of(result) == 2 ? 1 : 100) * Epsilon(result), std::move(fine)));
  }
  RunEach(cases);
}

TEST_P(Library, MatmulTakesAMatrixTimesItsOwnTransposeAndBroadcastViews) {
  Dice dice(20);
  ForEach({MatmulCase(dice, kFloat32, {3, 6, 6}, {3, 6, 6}, {.beta = 1, .bias = true})},
          [](Trial& trial, const Case& test) {
            const Views views = trial.Upload(test);
            const AnyView a = views[0].select(0, 1);
            const AnyView& bias = views[2];
            trial.Add(test.task, {a, a.transposed(), bias, views[3].select(0, 2)});
            trial.Add(test.task, {a.broadcast({3, 6, 6}), views[1], bias, views[3]});
            trial.Add(test.task, {views[0].slice_axis(0, 2, -1, -1), bias.broadcast({6, 6}),
                                  bias.slice_axis(0, 0, 1).broadcast({6}), views[3]});
            // The batch is the middle axis in memory.
            const auto interleaved = [](const AnyView& view) {
              return AnyView(view.buffer_id(), view.offset_bytes(), kFloat32, {3, 6, 6},
                             {6, 18, 1});
            };
            trial.Add(test.task, {interleaved(views[0]), a, bias, interleaved(views[3])});
            trial.Run();
          });
}

}  // namespace
}  // namespace stfd::test
