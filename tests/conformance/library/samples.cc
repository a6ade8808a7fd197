#include "tests/conformance/library/samples.h"

#include <cmath>
#include <stdexcept>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/linear_algebra.h"

namespace stfd::test {
namespace {

constexpr int kAlgorithmSamples = 11;
constexpr int kSamples = 15;

Case MakeSample(int index, int64_t count, uint64_t seed) {
  Dice dice(seed * kSamples + index);
  const auto number = static_cast<Real>(seed % 5 + 2);
  const auto values = [&] { return dice.Integers(kInt64, {count}, -1000, 1000); };
  const int64_t parts = (count + 6) / 7;
  const auto side = static_cast<int64_t>(2 * std::cbrt(count + count / 100.0));
  switch (index) {
    case 0:
      return ReduceCase(values(), kInt64, Reduction::kXor);
    case 1:
      return SegmentedReduceCase(values(), dice.Offsets(kInt32, parts, count), kInt64,
                                 Reduction::kXor);
    case 2:
      return ArgReduceCase(values(), Reduction::kMin, /*with_value=*/true);
    case 3:
      return ScanCase(values(), kInt64, {.inclusive = false, .initial = number});
    case 4:
      return ScanByKeyCase(dice.Keys(kInt64, count, 1 + count / 20), values(), kInt64,
                           {.op = LastValid(), .initial = number});
    case 5:
      return SortPairsCase(values(), values(), /*descending=*/false);
    case 6:
      return SelectCase(values(), dice.Integers(kInt64, {count}, -1, 1));
    case 7:
      return SelectIfCase(values(), {"x % 2 != 0", [](Real x, Real) { return BitsOf(x) & 1; }});
    case 8:
      return HistogramCase(values(), kInt64, 7, -100 * number, 900);
    case 9:
      return HistogramCase(values(), kInt64, Vector(kInt64, {-900, -5, number, 300, 1000}));
    case 10:
      return SpmvCase(dice.Offsets(kInt32, parts, count), dice.Integers(kInt32, {count}, 0, 8),
                      dice.Integers(kFloat64, {count}), dice.Integers(kFloat64, {9}),
                      dice.Integers(kFloat64, {parts}), number, 1 - number);
    case 11:
      return MatmulCase(
          dice, kFloat64, {side, side + 3}, {side + 3, side + 1},
          {.alpha = number, .beta = 1 - number, .bias = true, .activation = Activation::kRelu});
    case 12:
      return SyrkCase(dice, kFloat64, side, side + 2, Triangle::kLower, -number, number);
    case 13:
      return TrsmCase(dice, kFloat64, side + 2, side, Triangle::kLower, Side::kRight,
                      /*unit_diagonal=*/false, number);
    default:
      return PotrfCase(dice, kFloat64, side, Triangle::kLower);
  }
}

Cases FirstSamples(int samples, int64_t count, uint64_t seed) {
  Cases cases;
  cases.reserve(samples);
  for (int index = 0; index < samples; ++index) cases.push_back(MakeSample(index, count, seed));
  return cases;
}

}  // namespace

Cases AlgorithmSamples(int64_t count, uint64_t seed) {
  return FirstSamples(kAlgorithmSamples, count, seed);
}

Cases Samples(int64_t count, uint64_t seed) { return FirstSamples(kSamples, count, seed); }

Case Sample(const std::string& name, int64_t count, uint64_t seed) {
  static const Cases kEmpty = Samples(0);
  for (int index = 0; index < kSamples; ++index) {
    if (kEmpty[index].task.name.starts_with(name)) return MakeSample(index, count, seed);
  }
  throw std::logic_error("no sample is called " + name);
}

}  // namespace stfd::test
