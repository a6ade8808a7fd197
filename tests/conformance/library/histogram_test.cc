#include <cmath>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

TEST_P(Library, AHistogramCountsIntoFewOrManyBins) {
  Dice dice(14);
  Cases cases;
  for (const int64_t count : sizes()) {
    const Extents shape = {count};
    Tensor quarters = dice.Integers(kFloat32, shape, -40, 40);
    for (Real& sample : quarters.values) sample = dice.OneIn(9) ? kNan : sample / 4;
    cases.push_back(HistogramCase(dice.AnyValues(kUint8, shape), kUint32, 256, 0, 256));
    cases.push_back(HistogramCase(quarters, kInt32, 32, -8, 8));
    cases.push_back(HistogramCase(dice.AnyValues(kUint64, shape), kUint64, 3, -5, 0x1p62));
    cases.push_back(HistogramCase(dice.Integers(kFloat16, shape), kInt64, 5, -2.5, 7.5));
    cases.push_back(HistogramCase(quarters, kUint32,
                                  Vector(kFloat32, {-kInfinity, -3, 0, 0.25, 0.3, 9, kInfinity})));
    cases.push_back(HistogramCase(dice.AnyValues(kInt16, shape), kInt32,
                                  Vector(kInt16, Iota<Real>(20'000, -10'000))));
    cases.push_back(
        HistogramCase(dice.Integers(kInt64, shape, 0, 99'999), kInt64, 70'001, 5, 90'000));
    cases.push_back(HistogramCase(Filled(kInt64, shape, 3), kInt64, 1, 3, 4));
  }
  for (const Extents& shape : {Extents{}, {7, 0}, {5, 33, 4}}) {
    cases.push_back(LaidOut(HistogramCase(dice.AnyValues(kUint8, shape), kUint32, 10, 0, 200),
                            {Layout::kTransposedTile}));
  }
  cases.push_back(HistogramCase(Vector(kInt64, {1, 2}), kInt64, 0, 0, 4));
  cases.push_back(HistogramCase(Vector(kInt64, {1, 2}), kInt64, Vector(kInt64, {1})));
  RunEach(cases);
}

TEST_P(Library, ABinHasItsLowerEdgeAndNotItsUpperOne) {
  const Real low = Lowest(kInt64);
  const Real high = Highest(kInt64);
  const Tensor extremes = Vector(kInt64, {low, low + 1, -0x1p62 - 1, -0x1p62, -1, 0, 0x1p62 - 2,
                                          0x1p62L - 1, 0x1p62, high - 1, high});
  const Tensor small = Vector(kInt64, Iota<Real>(500, -5));
  const Tensor close =
      Vector(kFloat32, {-0.0, -0x1p-149, std::nextafter(1.0F, 0.0F), 1, std::nextafter(4.0F, 0.0F),
                        4, kInfinity, -kInfinity, -kNan});
  RunEach({HistogramCase(small, kInt64, 3, 0, 10), HistogramCase(small, kInt64, 25, -3, 7),
           HistogramCase(extremes, kInt64, 4, low, high),
           HistogramCase(extremes, kInt64, 4, high - 4, high),
           HistogramCase(extremes, kInt64, Vector(kInt64, {low, -1, 0x1p62L - 1, high})),
           HistogramCase(Vector(kUint8, {0, 127, 128, 255}), kUint32, 4, -1024, 1024),
           HistogramCase(close, kInt32, 4, 0, 4),
           HistogramCase(close, kUint32, Vector(kFloat32, {0, 1, 4})),
           // The width's reciprocal, rounded, would put 49 into the first bin.
           HistogramCase(Vector(kFloat32, small.values), kInt32, 10, 0, 490),
           // The bounds are not rounded to the samples' type.
           HistogramCase(close, kInt32, 1, 1 + 0x1p-40, 4 + 0x1p-40)});
}

TEST_P(Library, ARangeWithNothingInItCountsNothingOrIsRefused) {
  const Tensor whole = Vector(kInt64, {0, 1, 2, 3});
  const Tensor real = Vector(kFloat32, whole.values);
  ForEach({HistogramCase(whole, kInt64, 4, 2, 2), HistogramCase(whole, kInt64, 4, 3, 0),
           HistogramCase(real, kInt32, 4, 2, 2), HistogramCase(real, kInt32, 4, 3, 0),
           HistogramCase(real, kInt32, 4, kNan, 3), HistogramCase(real, kInt32, 4, 0, kNan)},
          [](Trial& trial, const Case& test) {
            trial.Add(test.task, trial.Upload(test));
            try {
              trial.Run();
            } catch (const Error& error) {
              if (error.code() != ErrorCode::kInvalidArgument) throw;
              trial.Verify("after the refusal");
            }
          });
}

}  // namespace
}  // namespace stfd::test
