#include "daemon/ir/bindings.h"

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "daemon/base/testing.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

using enum DataType;

constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

absl::StatusOr<uint64_t> Convert(const Scalar& value, DataType type) {
  uint64_t word = ~0UL;
  RETURN_IF_ERROR(ConvertScalar(value, {.type = type, .bytes = InfoOf(type).bytes}, {&word, 1}));
  return word;
}

uint64_t Bits(const Scalar& value, DataType type) { return ValueOrDie(Convert(value, type)); }

TEST(ConvertScalar, IntegersTakeExactlyTheirRange) {
  struct Case {
    DataType type;
    int64_t min, max;
    uint64_t bits_of_min;
  };
  for (const Case& range :
       {Case{kBool, 0, 1, 0}, Case{kInt8, -128, 127, 0x80}, Case{kUint8, 0, 255, 0},
        Case{kInt16, -32768, 32767, 0x8000}, Case{kUint16, 0, 65535, 0},
        Case{kInt32, -2147483648, 2147483647, 0x80000000}, Case{kUint32, 0, 4294967295, 0}}) {
    SCOPED_TRACE(InfoOf(range.type).name);
    EXPECT_EQ(Bits(range.min, range.type), range.bits_of_min);
    EXPECT_EQ(Bits(range.max, range.type), static_cast<uint64_t>(range.max));
    EXPECT_THAT(Convert(range.min - 1, range.type), IsInvalid("does not fit"));
    EXPECT_THAT(Convert(range.max + 1, range.type), IsInvalid("does not fit"));
  }
}

TEST(ConvertScalar, SixtyFourBitsAreExact) {
  EXPECT_EQ(Bits(kMin, kInt64), 1UL << 63);
  EXPECT_EQ(Bits(kMax, kInt64), (1UL << 63) - 1);
  EXPECT_EQ(Bits(~0UL, kUint64), ~0UL);
  EXPECT_THAT(Convert(1UL << 63, kInt64), IsInvalid("does not fit"));
  EXPECT_THAT(Convert(0x1p63, kInt64), IsInvalid("does not fit"));
  EXPECT_THAT(Convert(0x1p64, kUint64), IsInvalid("does not fit"));
  EXPECT_THAT(Convert(-1L, kUint64), IsInvalid("does not fit"));
}

TEST(ConvertScalar, IntegersTakeOnlyWholeReals) {
  EXPECT_EQ(Bits(-3.0, kInt16), 0xFFFDU);
  for (const double value : {0.5, std::nan(""), HUGE_VAL, -HUGE_VAL}) {
    EXPECT_THAT(Convert(value, kInt32), IsInvalid("does not fit")) << value;
  }
}

TEST(ConvertScalar, FloatingTypesRoundToNearestEven) {
  EXPECT_EQ(Bits(1 + 0x1p-11, kFloat16), 0x3C00U);
  EXPECT_EQ(Bits(1 + 0x3p-11, kFloat16), 0x3C02U);
  EXPECT_EQ(Bits(0x1p-24, kFloat16), 1U);
  EXPECT_EQ(Bits(1e6, kFloat16), 0x7C00U);
  EXPECT_EQ(Bits(-2L, kBfloat16), 0xC000U);
  EXPECT_EQ(Bits(-0.0, kFloat32), 0x80000000U);
  EXPECT_EQ(Bits(1L, kFloat64), 0x3FFUL << 52);
}

// Each is just above a tie, which rounding to a wider type first would turn into one.
TEST(ConvertScalar, RoundsOnlyOnce) {
  EXPECT_EQ(Bits(1 + 0x1p-11 + 0x1p-40, kFloat16), 0x3C01U);
  EXPECT_EQ(Bits(1 + 0x1p-8 + 0x1p-40, kBfloat16), 0x3F81U);
  EXPECT_EQ(Bits((1L << 60) + (1L << 36) + 1, kFloat32), 0x5D800001U);
}

TEST(ConvertScalar, RawBytesMustFitAndArePadded) {
  const Slot slot{.bytes = 9};
  std::array<uint64_t, 2> words = {~0UL, ~0UL};
  ASSERT_TRUE(ConvertScalar(std::string(9, 1), slot, words).ok());
  EXPECT_THAT(words, testing::ElementsAre(0x0101010101010101U, 1U));
  EXPECT_THAT(ConvertScalar(std::string(10, 1), slot, words), IsInvalid("takes 9 bytes"));
  EXPECT_THAT(ConvertScalar(1.0, slot, words), IsInvalid("struct"));
  EXPECT_THAT(Convert(std::string(1, 2), kBool), IsInvalid("0 or 1"));
}

TEST(ConvertSize, KeepsTheSign) {
  EXPECT_EQ(ValueOrDie(ConvertSize(-5.0)), -5);
  EXPECT_THAT(ConvertSize(~0UL), IsInvalid("does not fit"));
}

// Of floats in a buffer of 100. With no strides it is contiguous.
absl::Status Bounds(uint64_t offset_bytes, const std::vector<int64_t>& shape,
                    const std::vector<int64_t>& strides = {}) {
  ViewSpec view{.offset_bytes = offset_bytes,
                .geometry = {kFloat32, static_cast<uint8_t>(shape.size())}};
  std::ranges::copy(shape, view.geometry.shape.begin());
  std::ranges::copy(strides, view.geometry.strides.begin());
  if (strides.empty()) view.geometry.SetContiguousStrides();
  return CheckBounds(view, 400);
}

TEST(CheckBounds, AllowsTheLastElementAndNoMore) {
  EXPECT_TRUE(Bounds(0, {10, 10}).ok());
  EXPECT_TRUE(Bounds(396, {}).ok());
  EXPECT_THAT(Bounds(4, {10, 10}), IsInvalid("reaches"));
  EXPECT_THAT(Bounds(400, {}), IsInvalid("reaches"));
}

TEST(CheckBounds, FollowsNegativeAndZeroStrides) {
  EXPECT_TRUE(Bounds(360, {10, 10}, {-10, 1}).ok());
  EXPECT_TRUE(Bounds(0, {1L << 40, 100}, {0, 1}).ok());
  EXPECT_TRUE(Bounds(0, {1, 100}, {kMin, 1}).ok());
  EXPECT_THAT(Bounds(356, {10, 10}, {-10, 1}), IsInvalid("from byte -4"));
}

TEST(CheckBounds, AnEmptyViewNeedsOnlyItsOffset) {
  EXPECT_TRUE(Bounds(400, {kMax, 0, kMax}).ok());
  EXPECT_THAT(Bounds(404, {0}), IsInvalid("past the end"));
  EXPECT_THAT(Bounds(0, {0, -1}), IsInvalid("negative"));
}

TEST(CheckBounds, NothingWrapsBackIntoTheBuffer) {
  EXPECT_THAT(Bounds(~0UL - 3, {2}), IsInvalid("past the end"));
  EXPECT_THAT(Bounds(0, {1L << 32, 1L << 32}, {0, 0}), IsInvalid("overflows"));
  EXPECT_THAT(Bounds(0, {2}, {1L << 62}), IsInvalid("overflows"));
  EXPECT_THAT(Bounds(0, {5}, {1L << 62}), IsInvalid("overflows"));
  EXPECT_THAT(Bounds(0, {2}, {kMin}), IsInvalid("overflows"));
}

}  // namespace
}  // namespace stfd
