// scan and scan_by_key.
#include <cmath>
#include <string>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"

namespace stfd::test {
namespace {

using enum Reduction;

// The halves of a value are m and c of the map x -> m x + c. This applies one after the other.
Text Composition() {
  return {R"(const uint32_t m = b >> 32, c = b;  // Of the later map.
             if (m == 1 && c == 0) return a;
             return uint64_t{m * uint32_t(a >> 32)} << 32 | (m * uint32_t(a) + c);)",
          [](Real a, Real b) -> Real {
            const auto factor = [](Real map) { return static_cast<uint32_t>(BitsOf(map) >> 32); };
            const auto term = [](Real map) { return static_cast<uint32_t>(BitsOf(map)); };
            return uint64_t{factor(b) * factor(a)} << 32 | (factor(b) * term(a) + term(b));
          }};
}

// With odd factors, so that every one of them shows in all later results.
Tensor Maps(Dice& dice, int64_t count) {
  Tensor maps = dice.AnyValues(kUint64, {count});
  for (Real& map : maps.values) map = BitsOf(map) | uint64_t{1} << 32;
  return maps;
}

TEST_P(Library, ScanHasEveryOperatorInclusiveAndExclusive) {
  Dice dice(6);
  Cases cases;
  for (const int64_t count : sizes()) {
    const auto add = [&](DataType values, DataType result, const ScanKind& kind) {
      cases.push_back(
          ScanCase(dice.InputsOf(kind.reduction, values, result, {count}), result, kind));
    };
    add(kFloat32, kFloat32, {});
    add(kInt32, kInt32, {.inclusive = false, .initial = 9});
    add(kUint8, kInt32, {.inclusive = false});
    add(kBfloat16, kBfloat16, {.initial = -3});
    add(kUint32, kUint32, {.reduction = kProduct, .inclusive = false});
    add(kInt16, kInt16, {.reduction = kMax, .inclusive = false});
    add(kUint64, kUint64, {.reduction = kAnd, .initial = Highest(kUint64) - 2});
    add(kBool, kBool, {.reduction = kXor});
    Tensor holes = dice.Fractions(kFloat64, {count});
    for (int64_t i = 0; i < count; ++i)
      holes.values[i] = i % 5 < 2 ? kNan : holes.values[i] - i / 64.0;
    for (Real& value : holes.values) value = Convert(value, kFloat64);
    cases.push_back(ScanCase(holes, kFloat64, {.reduction = kMin}));
  }
  cases.push_back(Within(1e-4, ScanCase(dice.Fractions(kFloat32, {5003}), kFloat32, {})));
  cases.push_back(ScanCase(Vector(kFloat32, {1, kInfinity, 2, -kInfinity, 3}), kFloat32, {}));
  RunEach(cases);
}

TEST_P(Library, AUsersOperatorGetsItsOperandsInOrder) {
  // The word in the comments must not make a statement of it.
  const Text first = {"a /* return b; */ // return", [](Real a, Real) { return a; }};
  const Text larger = {"fabs(b) > fabs(a) ? b : a",
                       [](Real a, Real b) { return std::abs(b) > std::abs(a) ? b : a; }};
  Dice dice(7);
  Cases cases;
  for (const int64_t count : sizes()) {
    cases.push_back(ScanCase(Maps(dice, count), kUint64, {.op = Composition()}));
    cases.push_back(ScanCase(dice.AnyValues(kInt8, {count}), kInt32,
                             {.op = LastValid(), .inclusive = false, .initial = -70'000}));
    cases.push_back(
        ScanByKeyCase(dice.Keys(kUint32, count, 1 + count / 3), Maps(dice, count), kUint64,
                      {.op = Composition(), .inclusive = false, .initial = 0xfedc'ba99'7654'3210}));
    cases.push_back(ScanByKeyCase(dice.Keys(kInt16, count, 40), dice.AnyValues(kFloat64, {count}),
                                  kFloat64, {.op = first}));
    cases.push_back(ScanByKeyCase(dice.Keys(kUint8, count, 40), dice.Integers(kFloat16, {count}),
                                  kFloat16, {.op = larger, .initial = 0.5}));
  }
  RunEach(cases);
}

TEST_P(Library, ScanByKeyTakesKeysAndValuesOfOneToEightBytes) {
  Dice dice(8);
  Cases cases;
  for (const int64_t count : sizes()) {
    const auto add = [&](DataType keys, DataType values, DataType result, const ScanKind& kind) {
      cases.push_back(ScanByKeyCase(dice.Keys(keys, count, 1 + count / 4),
                                    dice.InputsOf(kind.reduction, values, result, {count}), result,
                                    kind));
    };
    add(kInt8, kUint8, kUint8, {});
    add(kBool, kInt64, kInt64, {.reduction = kMin, .inclusive = false});
    add(kUint16, kUint16, kUint16, {.inclusive = false, .initial = 65'535});
    add(kFloat16, kInt16, kFloat32, {.initial = 0.5});
    add(kInt32, kInt32, kInt32, {});
    add(kInt32, kFloat32, kFloat32, {.inclusive = false});
    add(kUint32, kFloat64, kFloat64, {.inclusive = false, .initial = -2.25});
    add(kInt64, kInt64, kInt64, {});
    add(kInt64, kFloat64, kFloat64, {});
    add(kUint64, kInt8, kInt8, {.reduction = kOr});
    add(kFloat64, kUint32, kUint32, {.reduction = kMax, .initial = 3e9});
    add(kInt64, kFloat16, kFloat16, {});
  }
  RunEach(cases);
}

TEST_P(Library, RunsAreOfEqualNeighboursHoweverLongOrShort) {
  const int64_t count = sizes().back();
  Dice dice(9);
  Cases cases;
  for (const int64_t length : {int64_t{1}, int64_t{32}, int64_t{256}, int64_t{1024}, count}) {
    Tensor keys = Filled(kInt32, {count}, 0);
    for (int64_t i = 0; i < count; ++i) keys.values[i] = i / length & 1;
    cases.push_back(ScanByKeyCase(keys, dice.Integers(kInt32, {count}), kInt32, {}));
    cases.push_back(
        ScanByKeyCase(keys, dice.Integers(kFloat32, {count}), kFloat32, {.inclusive = false}));
  }
  // Keys are compared as numbers and not as bits: the zeros are equal, and no NaN is.
  const Reals keys = {0, -0.0, kNan, kNan, 1};
  cases.push_back(ScanByKeyCase(dice.Choices(kFloat16, {count}, keys),
                                dice.Integers(kInt16, {count}), kFloat32, {.initial = 0.5}));
  cases.push_back(ScanByKeyCase(dice.Choices(kFloat64, {count}, keys),
                                dice.AnyValues(kUint32, {count}), kUint32,
                                {.reduction = kMax, .initial = 7}));
  RunEach(cases);
}

TEST_P(Library, AUsersEqualityComparesEachKeyWithTheNext) {
  const Text decade = {"a / 10 == b / 10",
                       [](Real a, Real b) { return std::trunc(a / 10) == std::trunc(b / 10); }};
  // Neither symmetric nor transitive.
  const Text rising = {"if (b < a) return false;\nreturn b - a < 1000;",
                       [](Real a, Real b) { return b >= a && b - a < 1000; }};
  Dice dice(10);
  Cases cases;
  for (const int64_t count : sizes()) {
    Tensor walk = Filled(kFloat32, {count}, 0);
    for (int64_t i = 1; i < count; ++i)
      walk.values[i] = dice.OneIn(900) ? 0 : walk.values[i - 1] + dice.Between(0, 99);
    cases.push_back(ScanByKeyCase(dice.Integers(kInt32, {count}, -12, 12),
                                  dice.Integers(kInt32, {count}), kInt32, {.equal = decade}));
    cases.push_back(
        ScanByKeyCase(walk, dice.AnyValues(kInt16, {count}), kInt16,
                      {.op = LastValid(), .inclusive = false, .initial = 1, .equal = rising}));
  }
  RunEach(cases);
}

TEST_P(Library, AMistakeInAUsersTextIsReportedAtItsLine) {
  const Text wrong = {"int fine = 0;\n\nreturn misspelt + fine;"};
  const Tensor x = Vector(kInt32, {1, 2});
  ForEach(
      {ScanCase(x, kInt32, {.op = wrong}),
       ScanByKeyCase(x, x, kInt32, {.op = LastValid(), .equal = wrong}), SelectIfCase(x, wrong)},
      [&](Trial& trial, const Case& test) {
        const Views views = trial.Upload(test);
        trial.graph().fill(views.back(), 0);
        AddTask(trial.graph(), test.task, views);
        const Error error = ErrorOf([&] { trial.Run(); });
        EXPECT_EQ(error.code(), ErrorCode::kCompileFailed) << error.what();
        EXPECT_EQ(error.details().task, 1U);
        EXPECT_PRED2(Contains, error.details().compile_log, "misspelt");
        EXPECT_PRED2(Contains, error.details().compile_log, on_gpu() ? "(3): error" : ":3:");
        trial.Verify();
      });
}

}  // namespace
}  // namespace stfd::test
