// sort and select.
#include <cmath>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

TEST_P(Library, SortOrdersKeysOfEverySizeAndKeepsEqualOnesInTheirOrder) {
  const Reals special = {0, -0.0, kNan, -kNan, kInfinity, -kInfinity, 1, -1, 0x1p-20, -0x1p-20};
  Dice dice(11);
  Cases cases;
  for (const int64_t count : sizes()) {
    const Extents shape = {count};
    const Tensor positions = Vector(kInt32, Iota<Real>(count));
    cases.push_back(SortCase(dice.AnyValues(kInt8, shape), false));
    cases.push_back(SortCase(dice.AnyValues(kUint32, shape), true));
    cases.push_back(SortPairsCase(dice.Integers(kInt32, shape, -999, 999), positions, false));
    cases.push_back(SortPairsCase(dice.AnyValues(kBool, shape), positions, true));
    cases.push_back(
        SortPairsCase(dice.AnyValues(kInt16, shape), dice.AnyValues(kFloat64, shape), true));
    cases.push_back(
        SortPairsCase(dice.AnyValues(kUint64, shape), dice.AnyValues(kUint8, shape), false));
    for (const bool few : {false, true}) {
      const auto keys = [&](DataType type) {
        return few ? dice.Choices(type, shape, special) : dice.AnyValues(type, shape);
      };
      cases.push_back(SortCase(keys(kFloat16), true));
      cases.push_back(SortCase(keys(kFloat64), false));
      cases.push_back(SortPairsCase(keys(kFloat32), positions, true));
      cases.push_back(SortPairsCase(keys(kBfloat16), dice.AnyValues(kFloat16, shape), false));
    }
  }
  RunEach(cases);
}

TEST_P(Library, SortTakesKeysThatAreEqualSortedOrAtTheEndsOfTheirRange) {
  const int64_t count = sizes().back();
  Dice dice(12);
  const Tensor positions = Vector(kInt64, Iota<Real>(count));
  Cases cases;
  for (const Tensor& keys :
       {Filled(kInt64, {count}, Highest(kInt64)), positions,
        Vector(kInt64, Reals(positions.values.rbegin(), positions.values.rend())),
        dice.Choices(kInt64, {count}, {Lowest(kInt64), -1, 0, 0x1p32, Highest(kInt64)})})
    cases.push_back(SortPairsCase(keys, positions, false));
  RunEach(cases);
}

TEST_P(Library, SelectKeepsTheChosenInOrderAndThenZeros) {
  const Text not_negative = {"!(x < 0)", [](Real x, Real) { return !(x < 0); }};
  const Text has_bit = {"const int mask = 0x100;\nreturn x & mask;",
                        [](Real x, Real) { return BitsOf(x) & 0x100; }};
  const Reals special = {0, -0.0, kNan, -kNan, -kInfinity, 1.5, -1.5};
  Dice dice(13);
  Cases cases;
  for (const int64_t count : sizes()) {
    const Extents shape = {count};
    cases.push_back(SelectCase(dice.AnyValues(kInt8, shape), dice.AnyValues(kBool, shape)));
    cases.push_back(SelectCase(dice.Choices(kFloat32, shape, special),
                               dice.Choices(kInt16, shape, {0, 0, 256, -1})));
    cases.push_back(SelectIfCase(dice.Choices(kBfloat16, shape, special), not_negative));
    cases.push_back(SelectIfCase(dice.AnyValues(kUint32, shape), has_bit));
    // None, all, and flags whose low half is zero.
    for (const Reals& flags : {Reals{0}, Reals{1}, Reals{0, 0x1p32}})
      cases.push_back(
          SelectCase(dice.AnyValues(kInt64, shape), dice.Choices(kInt64, shape, flags)));
  }
  RunEach(cases);
}

}  // namespace
}  // namespace stfd::test
