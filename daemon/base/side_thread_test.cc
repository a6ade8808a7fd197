#include "daemon/base/side_thread.h"

#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace stfd {
namespace {

TEST(SideThread, AnyThreadSeesAnAwaitedJobAndThoseBeforeIt) {
  std::vector<int> done;
  std::vector<int> expected;
  SideThread<int> side([&](int job) { done.push_back(job); });
  for (int round = 0; round < 30; ++round) {
    // Now and then long enough for it to rest.
    if (round % 3 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    uint64_t last = 0;
    for (int i = 0; i < 100; ++i) last = side.TryPost(expected.emplace_back(round * 1000 + i));
    ASSERT_EQ(last, expected.size());
    std::jthread([&] {
      side.Await(last);
      EXPECT_EQ(done, expected);
    }).join();
  }
}

TEST(SideThread, RefusesJobsWhileFullAndDoesTheRestBeforeItEnds) {
  constexpr uint64_t kMax = SideThread<uint64_t>::kMaxJobs;
  std::vector<uint64_t> done;
  std::latch gate(1);
  {
    SideThread<uint64_t> side([&](uint64_t job) {
      gate.wait();
      done.push_back(job);
    });
    for (uint64_t job = 1; job <= kMax; ++job) EXPECT_EQ(side.TryPost(job), job);
    EXPECT_EQ(side.TryPost(0), 0U);
    gate.count_down();
    side.Await(1);
    EXPECT_EQ(side.TryPost(kMax + 1), kMax + 1);
  }
  std::vector<uint64_t> expected(kMax + 1);
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_EQ(done, expected);
}

}  // namespace
}  // namespace stfd
