#include <algorithm>
#include <random>
#include <vector>

#include "daemon/stf/aliases.h"
#include "daemon/stf/region.h"
#include "daemon/stf/test_views.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

TEST(Overlap, AgreesWithTheBytes) {
  std::mt19937 random(1);
  int interleaved = 0;
  for (int round = 0; round < 20'000; ++round) {
    const TestView a = RandomView(random);
    const TestView b = RandomView(random);
    const bool shared = (a.bytes & b.bytes).any();
    ASSERT_EQ(Overlap(a.region, b.region), shared) << "round " << round;
    if (!shared && a.region.begin < b.region.end && b.region.begin < a.region.end) ++interleaved;
  }
  EXPECT_GT(interleaved, 1000) << "comparing ranges would have been enough";
}

TEST(Overlap, IsExactForHugeViews) {
  constexpr int64_t kSide = 1 << 18;
  EXPECT_FALSE(Overlap(Tile(kSide, 0, 0, kSide, 5), Tile(kSide, 0, 5, kSide, 5)));
  EXPECT_TRUE(Overlap(Tile(kSide, 0, 0, kSide, 6), Tile(kSide, kSide - 1, 5, 1, 5)));
  const auto every = [](int64_t step, int64_t first) {
    return Region::Of(4 * first, {DataType::kFloat32, 1, {1L << 30}, {step}});
  };
  EXPECT_FALSE(Overlap(every(4, 0), every(6, 1)));
  EXPECT_TRUE(Overlap(every(4, 0), every(6, 2)));
}

TEST(OverlapsItself, AgreesWithTheBytes) {
  std::mt19937 random(2);
  for (int round = 0; round < 20'000; ++round) {
    const TestView view = RandomView(random);
    const size_t if_distinct = view.geometry.Count() * InfoOf(view.geometry.type).bytes;
    ASSERT_EQ(OverlapsItself(view.geometry), view.bytes.count() < if_distinct) << "round " << round;
  }
}

bool Ordered(const Aliases& aliases, uint32_t a, uint32_t b) {
  const std::pair groups(aliases.group[a], aliases.group[b]);
  return groups.first == groups.second || std::ranges::binary_search(aliases.overlaps, groups);
}

void ExpectExactAliases(const std::vector<TestView>& views, std::mt19937& random) {
  std::vector<UsedRegion> used;
  used.reserve(views.size());
  for (const TestView& view : views) used.push_back({view.region, random() % 2 == 0});
  const Aliases aliases = FindAliases(used);
  ASSERT_TRUE(aliases.exact);
  for (uint32_t a = 0; a < views.size(); ++a) {
    ASSERT_EQ(views[aliases.group[a]].bytes, views[a].bytes);
    for (uint32_t b = 0; b < views.size(); ++b) {
      if (a == b || !(used[a].written || used[b].written)) continue;
      ASSERT_EQ(Ordered(aliases, a, b), (views[a].bytes & views[b].bytes).any()) << a << ", " << b;
    }
  }
}

TEST(FindAliases, AgreesWithTheBytesOfAnyViews) {
  std::mt19937 random(3);
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    std::vector<TestView> views(Between(random, 0, 30));
    for (TestView& view : views) view = RandomView(random, 400);
    for (size_t i = 0; i < views.size(); i += 5) views[i] = views[random() % views.size()];
    ExpectExactAliases(views, random);
  }
}

// Boxes share their strides, so these are told apart by folding.
TEST(FindAliases, AgreesWithTheBytesOfBoxesInAVolume) {
  std::mt19937 random(4);
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    std::vector<TestView> views(50);
    for (TestView& view : views) {
      view = ViewAt(Between(random, 0, 300),
                    {DataType::kUint8,
                     3,
                     {Between(random, 1, 6), Between(random, 1, 4), Between(random, 1, 3)},
                     {144, 12, 1}});
    }
    ExpectExactAliases(views, random);
  }
}

TEST(FindAliases, ManyTilesAndColumnsStayExact) {
  constexpr int64_t kSide = 1 << 14;
  for (const auto& [rows, columns] : {std::pair(128L, 128L), std::pair(kSide, 1L)}) {
    std::vector<UsedRegion> views;
    for (int64_t row = 0; row < kSide; row += rows) {
      for (int64_t column = 0; column < kSide; column += columns) {
        views.push_back({Tile(kSide, row, column, rows, columns), true});
      }
    }
    const size_t tiles = views.size();
    const Aliases apart = FindAliases(views);
    EXPECT_TRUE(apart.exact) << rows;
    EXPECT_EQ(apart.overlaps.size(), 0U);

    views.push_back({Tile(kSide, 0, 0, kSide, kSide), false});
    const Aliases with_whole = FindAliases(views);
    EXPECT_TRUE(with_whole.exact) << rows;
    EXPECT_EQ(with_whole.overlaps.size(), 2 * tiles);
  }
}

TEST(FindAliases, GivingUpOrdersEverything) {
  std::vector<UsedRegion> views;
  views.reserve(2000);
  for (int i = 0; i < 2000; ++i) views.push_back({Region::OfBytes(i / 2, 5000), true});
  const Aliases aliases = FindAliases(views);
  ASSERT_FALSE(aliases.exact);
  for (uint32_t i = 0; i < views.size(); ++i) ASSERT_TRUE(Ordered(aliases, i, i * 7 % 2000));
}

}  // namespace
}  // namespace stfd
