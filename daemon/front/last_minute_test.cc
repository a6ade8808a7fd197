#include "daemon/front/last_minute.h"

#include "gtest/gtest.h"

namespace stfd {
namespace {

class LastMinuteTest : public testing::Test {
 protected:
  void Launch(int second, uint64_t hits) {
    window_.BeforeChange(Instant(std::chrono::seconds(second)), [&] { return totals_; });
    if (totals_.users().empty()) totals_.add_users();
    v1::CacheCounters& counters = *totals_.mutable_users(0)->mutable_counters();
    counters.set_hits(counters.hits() + hits);
  }

  uint64_t RecentAt(int second) {
    v1::GetCacheStatsResponse stats = totals_;
    window_.Fill(Instant(std::chrono::seconds(second)), stats);
    return stats.users(0).last_minute().hits();
  }

  LastMinute window_;
  v1::GetCacheStatsResponse totals_;
};

TEST_F(LastMinuteTest, WhatIsOlderDropsOut) {
  Launch(0, 100);
  Launch(30, 20);
  Launch(32, 3);
  EXPECT_EQ(RecentAt(33), 123U);
  EXPECT_EQ(RecentAt(61), 23U);
  EXPECT_EQ(RecentAt(93), 0U);
  Launch(1000, 4);
  EXPECT_EQ(RecentAt(1000), 4U);
}

TEST_F(LastMinuteTest, ASteadyRateShowsNearlyAMinuteOfIt) {
  for (int second = 0; second < 200; ++second) {
    Launch(second, 1);
    if (second < 60) continue;
    EXPECT_GE(RecentAt(second), 55U);
    EXPECT_LE(RecentAt(second), 61U);
  }
}

}  // namespace
}  // namespace stfd
