#include <optional>

#include "tests/conformance/library/algorithms.h"
#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"

namespace stfd::test {
namespace {

TEST_P(Library, SpmvTakesEmptyShortAndLongRowsInEveryType) {
  constexpr int64_t kColumns = 301;
  Dice dice(15);
  Cases cases;
  for (const int64_t entries : sizes()) {
    for (const int64_t rows : {int64_t{1}, int64_t{40}, entries}) {
      const auto add = [&](DataType offsets, DataType columns, DataType type,
                           std::optional<Real> beta) {
        cases.push_back(SpmvCase(
            dice.Offsets(offsets, rows, entries),
            dice.Integers(columns, {entries}, 0, kColumns - 1),
            dice.Integers(type, {entries}, -2, 2), dice.Integers(type, {kColumns}, -2, 2),
            beta.value_or(0) == 0 ? Blank(type, {rows}) : dice.Integers(type, {rows}), -2, beta));
      };
      add(kInt32, kInt32, kFloat32, std::nullopt);
      add(kInt64, kInt32, kFloat16, 0.5);
      add(kInt32, kInt64, kBfloat16, std::nullopt);
      add(kInt32, kInt32, kFloat64, 0);
      add(kInt32, kInt32, kFloat64, 3);
    }
  }
  cases.push_back(
      Within(1e-13, SpmvCase(dice.Offsets(kInt32, 50, 2000), dice.Integers(kInt32, {2000}, 0, 99),
                             dice.Fractions(kFloat64, {2000}), dice.Fractions(kFloat64, {100}),
                             dice.Fractions(kFloat64, {50}), 0.1, 0.7)));
  // Entries outside all rows do not count, nor does what no column names.
  cases.push_back(SpmvCase(Vector(kInt32, {1, 2, 3}), Vector(kInt32, {-1, 2, 0, 99}),
                           Vector(kFloat32, {kNan, 2, 3, kNan}), Vector(kFloat32, {5, kNan, 7}),
                           Blank(kFloat32, {2}), 1, std::nullopt));
  cases.push_back(SpmvCase(Vector(kInt32, {0, 0}), Vector(kInt32, {}), Vector(kFloat64, {}),
                           Vector(kFloat64, {}), Vector(kFloat64, {4}), 1, 2));
  RunEach(cases);
}

TEST_P(Library, AnOffsetOrAColumnOutsideItsArrayFailsTheLaunch) {
  const auto with = [](const Reals& offsets, const Reals& columns) {
    return SpmvCase(Vector(kInt32, offsets), Vector(kInt64, columns), Vector(kBfloat16, {1, 2, 3}),
                    Vector(kBfloat16, {4, 5}), Blank(kBfloat16, {2}), 1, std::nullopt);
  };
  ExpectFailures(with({0, 1, 3}, {1, 0, 1}),
                 {with({-1, 1, 3}, {1, 0, 1}), with({0, 1, 4}, {1, 0, 1}),
                  with({0, Highest(kInt32), 3}, {1, 0, 1}), with({0, 1, 3}, {1, 0, 2}),
                  with({0, 1, 3}, {-1, 0, 1}), with({0, 1, 3}, {1, 0x1p32, 1}),
                  with({0, 1, 3}, {1, Lowest(kInt64), 1})},
                 ErrorCode::kOutOfBounds);
}

}  // namespace
}  // namespace stfd::test
