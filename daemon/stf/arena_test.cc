#include "daemon/stf/arena.h"

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "daemon/stf/copies.h"
#include "daemon/stf/test_views.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

constexpr int64_t kUnit = Arena::kAlignment;

bool Never(uint32_t /*key*/) { return false; }

TEST(Arena, PrefersHarmlessThenFreshThenOldest) {
  Arena arena;
  for (const uint32_t key : {0, 1, 2}) EXPECT_EQ(arena.TakeFresh(1).offset, key * kUnit);
  for (const uint32_t key : {2, 0, 1}) arena.Give({key * kUnit, kUnit, {key}});

  EXPECT_EQ(arena.Take(1, 4 * kUnit, [](uint32_t key) { return key == 1; })->offset, kUnit);
  EXPECT_EQ(arena.Take(1, 4 * kUnit, Never)->offset, 3 * kUnit);
  EXPECT_FALSE(arena.Take(2 * kUnit, 4 * kUnit, Never));
  const Arena::Range oldest = *arena.Take(1, 4 * kUnit, Never);
  EXPECT_EQ(oldest.offset, 2 * kUnit);
  EXPECT_EQ(oldest.after, Arena::Keys{2});
}

TEST(Arena, NeverOverlapsAndNamesEveryEarlierUser) {
  constexpr int64_t kUnits = 40;
  std::mt19937 random(1);
  Arena arena;
  std::vector<uint32_t> last_user(kUnits);
  std::map<uint32_t, Arena::Range> live;
  uint32_t forgotten = 0;
  for (uint32_t key = 1; key < 20'000; ++key) {
    if (!live.empty() && random() % 2 == 0) {
      auto freed = live.extract(std::next(live.begin(), Between(random, 0, std::ssize(live) - 1)));
      arena.Give({freed.mapped().offset, freed.mapped().size, {freed.key()}});
    }
    if (key % 97 == 0) {
      forgotten = key - 20;
      arena.Tidy([&](uint32_t other) { return other > forgotten; });
    }
    const int64_t units = Between(random, 1, 9);
    const auto range =
        arena.Take(units * kUnit, kUnits * kUnit, [](uint32_t other) { return other % 3 == 0; });
    if (!range) {
      for (auto run = last_user.begin(); run + units <= last_user.end(); ++run) {
        ASSERT_TRUE(
            std::any_of(run, run + units, [&](uint32_t user) { return live.contains(user); }));
      }
      continue;
    }
    ASSERT_LE(range->offset + range->size, kUnits * kUnit);
    for (uint32_t& user : std::span(last_user).subspan(range->offset / kUnit, units)) {
      ASSERT_FALSE(live.contains(user));
      ASSERT_TRUE(user <= forgotten || std::ranges::count(range->after, user) > 0);
      user = key;
    }
    live[key] = *range;
  }
}

// Which byte each element goes to, from which.
std::map<int64_t, int64_t> Moves(const Operand& from, const Operand& to) {
  std::map<int64_t, int64_t> moves;
  const int64_t item = InfoOf(from.geometry.type).bytes;
  for (int64_t element = 0; element < from.geometry.Count(); ++element) {
    int64_t source = from.offset_bytes, target = to.offset_bytes;
    for (int64_t axis = 0, left = element; axis < from.geometry.rank;
         left /= from.geometry.shape[axis++]) {
      source += left % from.geometry.shape[axis] * from.geometry.strides[axis] * item;
      target += left % to.geometry.shape[axis] * to.geometry.strides[axis] * item;
    }
    moves[target] = source;
  }
  return moves;
}

TEST(SimplifyCopy, MovesTheSameElements) {
  std::mt19937 random(2);
  int contiguous = 0;
  for (int round = 0; round < 5000; ++round) {
    Operand to{.geometry = RandomView(random).geometry};
    if (to.geometry.Empty() || OverlapsItself(to.geometry)) continue;
    Operand from{.geometry = round % 2 == 0 ? to.geometry : Packed(to.geometry)};
    const std::map<int64_t, int64_t> expected = Moves(from, to);
    const bool dense = Region::Of(1024, to.geometry).rank == 0;
    const bool one_run = SimplifyCopy(from, to);
    ASSERT_EQ(Moves(from, to), expected);
    ASSERT_TRUE(round % 2 == 0 ? one_run == dense : !one_run || dense);
    contiguous += one_run && expected.size() > 1 ? 1 : 0;
  }
  EXPECT_GT(contiguous, 20);
}

}  // namespace
}  // namespace stfd
