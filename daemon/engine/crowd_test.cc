#include "daemon/engine/crowd.h"

#include <thread>

#include "gtest/gtest.h"
#include "posix/futex.h"

namespace stfd {
namespace {

TEST(Crowd, ClientsSpinOnlyWhileEachHasACore) {
  EXPECT_EQ(WaitingFor(14, 16), ring::Waiting::kSpin);
  EXPECT_EQ(WaitingFor(15, 16), ring::Waiting::kYield);
  EXPECT_EQ(WaitingFor(1, 2), ring::Waiting::kYield);
  for (const size_t cores : {2, 16, 256}) EXPECT_EQ(WaitingFor(64, cores), ring::Waiting::kSleep);
}

TEST(Crowd, NoSleeperIsLeftAsleep) {
  constexpr uint32_t kRounds = 3000;
  Crowd crowd;
  crowd.Count(1000);
  std::atomic<uint32_t> word = 0;
  std::atomic<uint32_t> seen = 0;
  const std::jthread sleeper([&] {
    for (uint32_t round = 0; round < kRounds; seen = ++round) {
      while (word == round) posix::FutexWait(word, round, std::chrono::hours(1));
    }
  });
  for (uint32_t round = 1; round <= kRounds; ++round) {
    // Now and then long enough for the waker to rest.
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    word = round;
    crowd.Wake(word);
    while (seen != round) std::this_thread::yield();
  }
  EXPECT_EQ(seen, kRounds);
}

}  // namespace
}  // namespace stfd
