#include "daemon/engine/hurry.h"

#include "gtest/gtest.h"

namespace stfd {
namespace {

// The share of two seconds for which it is on, given the commands a millisecond when off and on.
double ShareOfHurry(size_t clients, size_t cores, uint64_t rate_off, uint64_t rate_on) {
  constexpr int kSteps = 1000;
  Hurry hurry;
  uint64_t commands = 0;
  int steps_on = 0;
  for (int step = 1; step <= kSteps; ++step) {
    commands += 2 * (hurry.on() ? rate_on : rate_off);
    hurry.Update(clients, cores, commands, Instant(std::chrono::milliseconds(2 * step)));
    steps_on += hurry.on();
  }
  return static_cast<double>(steps_on) / kSteps;
}

TEST(Hurry, NeedsManyClientsLaunchesAndCores) {
  for (const size_t clients : {4, 12, 32, 64}) EXPECT_GT(ShareOfHurry(clients, 16, 150, 200), 0.99);
  EXPECT_GT(ShareOfHurry(4, 6, 150, 200), 0.99);
  EXPECT_EQ(ShareOfHurry(12, 16, 50, 50), 0);
  EXPECT_EQ(ShareOfHurry(15, 16, 300, 260), 0);
  EXPECT_EQ(ShareOfHurry(1, 16, 300, 300), 0);
  for (const size_t clients : {6, 64}) EXPECT_EQ(ShareOfHurry(clients, 4, 150, 200), 0);
}

TEST(Hurry, IsOnlyTriedNowAndThenWhereItHarms) {
  for (const uint64_t harmed : {60, 110}) {
    const double share = ShareOfHurry(32, 16, 150, harmed);
    EXPECT_GT(share, 0.05);
    EXPECT_LT(share, 0.11);
  }
}

TEST(Hurry, NoticesHarmThatComesWithALargerCrowd) {
  Hurry hurry;
  uint64_t commands = 0;
  int late_steps_on = 0;
  for (int step = 1; step <= 2000; ++step) {
    const bool large = step > 100;
    commands += !large ? 210 : hurry.on() ? 220 : 300;
    hurry.Update(large ? 32 : 4, 16, commands, Instant(std::chrono::milliseconds(2 * step)));
    if (step > 1000) late_steps_on += hurry.on();
  }
  EXPECT_LT(late_steps_on, 110);
}

}  // namespace
}  // namespace stfd
