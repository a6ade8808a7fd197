#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include "daemon/engine/testing/fake_front.h"
#include "daemon/engine/testing/watched_device.h"
#include "gtest/gtest.h"

namespace stfd::testing {
namespace {

constexpr uint64_t kAmple = 1 << 30;
constexpr uint64_t kRoomForOneSmallGraph = 250 << 10;

template <typename Condition>
bool Eventually(Condition condition) {
  for (int i = 0; i < 20'000; ++i) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

uint64_t Stepped(uint64_t x, int64_t a, int tasks) {
  for (int i = 0; i < tasks; ++i) x = 3 * x + a;
  return x;
}

// A client with four counters and a graph of one task.
struct User {
  User(FakeFront& engine, const char* kernel)
      : front(engine),
        client(engine.AddClient()),
        buffer(engine.CreateBuffer(client, 4)),
        graph(engine.Prepare(client, kernel, 1)) {}

  uint64_t Launch(int counter, int64_t a) const {
    return front.Launch(client, graph, buffer, counter, a);
  }
  v1::LaunchReport Run(int counter, int64_t a) const {
    return front.Await(Launch(counter, a)).done().report();
  }
  uint64_t Read(int counter) const { return front.ReadCounter(client, buffer, counter); }

  FakeFront& front;
  uint64_t client, buffer, graph;
};

TEST(Engine, ARefusedPatchDropsTheExecutableAndStillGivesTheRightResult) {
  FakeFront front(kAmple);
  const User user(front, "step");
  EXPECT_EQ(user.Run(0, 1).outcome(), v1::CACHE_OUTCOME_INSTANTIATED);
  TheWatch().refuse_patches = true;
  const v1::LaunchReport report = user.Run(1, 2);
  EXPECT_EQ(report.outcome(), v1::CACHE_OUTCOME_INSTANTIATED);
  EXPECT_EQ(report.reason(), v1::CACHE_REASON_PATCH_REFUSED);
  EXPECT_EQ(user.Run(1, 2).outcome(), v1::CACHE_OUTCOME_HIT);
  EXPECT_EQ(user.Read(0), 1U);
  EXPECT_EQ(user.Read(1), 8U);
  EXPECT_EQ(front.Snapshot().cache().devices(0).executables(), 1U);
}

TEST(Engine, NothingThatAGpuHeldBeforeIsLeftAroundANewBuffer) {
  FakeFront front(kAmple);
  const uint64_t client = front.AddClient();
  TheWatch().as_used_gpu = true;
  // In a slab, and in an allocation of its own that is rounded up.
  for (const int counters : {1, 200'000}) {
    front.CreateBuffer(client, counters);
    const std::span<const char> memory = TheWatch().last_used_memory;
    ASSERT_GT(memory.size(), counters * sizeof(int64_t));
    EXPECT_EQ(std::string_view(memory.data(), memory.size()).find_first_not_of('\0'),
              std::string_view::npos);
  }
}

TEST(Engine, AGraphThatFindsNoMemoryIsIssuedWithoutOne) {
  FakeFront front(kAmple);
  const User user(front, "step");
  TheWatch().no_memory_for_graphs = true;
  EXPECT_EQ(user.Run(0, 5).outcome(), v1::CACHE_OUTCOME_BYPASSED);
  EXPECT_EQ(user.Read(0), 5U);
  EXPECT_TRUE(Eventually([&] { return front.Snapshot().cache().devices(0).bytes() == 0; }));
}

TEST(Engine, OnlyWhoeverNeedsMaintenanceWaitsForALongLaunch) {
  FakeFront front(kAmple);
  const User slow(front, "gated");
  const User bystander(front, "step");
  const uint64_t uploader = front.AddClient();
  const uint64_t long_launch = slow.Launch(0, 1);
  ASSERT_TRUE(Eventually([] { return TheWatch().at_gate == 1; }));

  const uint64_t upload = front.LoadModule(uploader, "new");
  for (int i = 0; i < 50; ++i) {
    EXPECT_EQ(bystander.Run(0, 1).nodes(), 1U);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_FALSE(front.Answered(upload));
  TheWatch().gate_open = true;
  EXPECT_TRUE(front.Await(upload).has_module());
  EXPECT_TRUE(front.Await(long_launch).has_done());
  EXPECT_EQ(TheWatch().freezing_calls, 2);
  EXPECT_EQ(TheWatch().freezing_calls_beside_kernels, 0);
}

TEST(Engine, ALibraryLoadsOnlyOnceALongLaunchHasEndedAndOnceForEachShape) {
  FakeFront front(kAmple);
  const User slow(front, "gated");
  const User bystander(front, "step");
  const User solver(front, "step");
  const uint64_t long_launch = slow.Launch(0, 1);
  ASSERT_TRUE(Eventually([] { return TheWatch().at_gate == 1; }));

  const uint64_t first_call = front.DrawPotrf(solver.client, solver.buffer, 2);
  for (int i = 0; i < 50; ++i) {
    EXPECT_EQ(bystander.Run(0, 1).nodes(), 1U);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(TheWatch().prepared_calls, 0);
  TheWatch().gate_open = true;
  EXPECT_TRUE(front.Await(long_launch).has_done());
  EXPECT_EQ(front.Await(first_call).done().report().nodes(), 1U);
  EXPECT_TRUE(front.Await(front.DrawPotrf(bystander.client, bystander.buffer, 2)).has_done());
  EXPECT_EQ(TheWatch().prepared_calls, 1);
  EXPECT_EQ(TheWatch().prepared_calls_beside_kernels, 0);
}

TEST(Engine, OnlyLaunchesThatAreKnownToBeBriefGoOnWhileALibraryLoads) {
  FakeFront front(kAmple);
  const User unknown(front, "gated");
  const User brief(front, "step");
  const User solver(front, "step");
  TheWatch().gate_open = true;
  // A crowded machine can make any one launch look long.
  ASSERT_TRUE(Eventually([&] { return brief.Run(0, 1).running_ns() < 2'000'000; }));
  TheWatch().hold_prepared_calls = true;
  const uint64_t call = front.DrawPotrf(solver.client, solver.buffer, 2);
  ASSERT_TRUE(Eventually([] { return TheWatch().prepared_calls == 1; }));

  const uint64_t held = unknown.Launch(0, 1);
  EXPECT_EQ(brief.Run(0, 1).outcome(), v1::CACHE_OUTCOME_HIT);
  EXPECT_FALSE(front.Answered(call));
  EXPECT_FALSE(front.Answered(held));
  EXPECT_EQ(TheWatch().at_gate, 0);
  TheWatch().hold_prepared_calls = false;
  EXPECT_TRUE(front.Await(held).has_done());
  EXPECT_TRUE(front.Await(call).has_done());
}

TEST(Engine, AnOlderBindingIsRightAgainButNotOnceItsBufferIsGone) {
  constexpr int kCounters = 40;
  FakeFront front(kAmple);
  const User user(front, "step");
  const uint64_t buffer = front.CreateBuffer(user.client, kCounters);
  const auto run = [&](int counter) {
    return front.Await(front.Launch(user.client, user.graph, buffer, counter, counter));
  };
  for (int i = 0; i < 3 * kCounters; ++i) ASSERT_TRUE(run(i % kCounters).has_done());
  for (int counter = 0; counter < kCounters; ++counter)
    EXPECT_EQ(front.ReadCounter(user.client, buffer, counter), Stepped(0, counter, 3));
  front.Await(front.Release(user.client, buffer));
  EXPECT_EQ(run(0).error().code(), v1::ERROR_CODE_NOT_FOUND);
}

TEST(Engine, AnEvictedExecutableCountsUntilItIsDestroyed) {
  FakeFront front(2 * kRoomForOneSmallGraph - (100 << 10));
  const User slow(front, "gated");
  const User user(front, "step");
  const uint64_t other_graph = front.Prepare(user.client, "step", 2);
  user.Run(0, 1);
  slow.Launch(0, 1);
  ASSERT_TRUE(Eventually([] { return TheWatch().at_gate == 1; }));
  const uint64_t full = front.Snapshot().cache().devices(0).bytes();

  const uint64_t insists =
      front.Launch(user.client, other_graph, user.buffer, 1, 1, v1::CACHE_POLICY_ALWAYS);
  ASSERT_TRUE(
      Eventually([&] { return front.Snapshot().cache().devices(0).counters().evictions() == 1; }));
  EXPECT_EQ(front.Snapshot().cache().devices(0).bytes(), full);
  EXPECT_FALSE(front.Answered(insists));
  TheWatch().gate_open = true;
  EXPECT_EQ(front.Await(insists).done().report().outcome(), v1::CACHE_OUTCOME_INSTANTIATED);
  EXPECT_EQ(TheWatch().freezing_calls_beside_kernels, 0);
}

TEST(Engine, ALaunchThatNeedNotBeCachedDoesNotWaitForRoomBehindALongOne) {
  FakeFront front(2 * kRoomForOneSmallGraph - (100 << 10));
  const User slow(front, "gated");
  const User user(front, "step");
  const uint64_t other_graph = front.Prepare(user.client, "step", 2);
  user.Run(0, 1);
  TheWatch().gate_open = true;
  slow.Run(0, 1);
  front.Await(front.Launch(user.client, other_graph, user.buffer, 1, 1));  // Seen, not admitted.

  // Right behind it, before it counts as long.
  TheWatch().gate_open = false;
  const uint64_t long_launch = slow.Launch(0, 1);
  const uint64_t launch = front.Launch(user.client, other_graph, user.buffer, 1, 1);
  EXPECT_EQ(front.Await(launch).done().report().outcome(), v1::CACHE_OUTCOME_BYPASSED);
  EXPECT_FALSE(front.Answered(long_launch));
}

TEST(Engine, AClientThatLeavesMidLaunchKeepsItsMemoryUntilTheLaunchEnds) {
  FakeFront front(kAmple);
  const User user(front, "gated");
  for (int i = 0; i < 20; ++i) user.Launch(0, 1);
  ASSERT_TRUE(Eventually([] { return TheWatch().at_gate == 1; }));
  front.CloseClient(user.client);
  EXPECT_GT(front.Snapshot().engine().device_bytes(), 0U);
  TheWatch().gate_open = true;
  EXPECT_TRUE(Eventually([&] { return front.Snapshot().engine().device_bytes() == 0; }));
  EXPECT_LT(TheWatch().at_gate, 20);  // Those that had not started were dropped.
}

TEST(Engine, AReleaseWaitsForEarlierLaunchesAndItsIdIsGoneAtOnce) {
  FakeFront front(kAmple);
  const User user(front, "gated");
  const uint64_t launch = user.Launch(0, 1);
  const uint64_t release = front.Release(user.client, user.buffer);
  EXPECT_EQ(front.Await(user.Launch(0, 1)).error().code(), v1::ERROR_CODE_NOT_FOUND);
  EXPECT_FALSE(front.Answered(release));
  TheWatch().gate_open = true;
  EXPECT_TRUE(front.Await(launch).has_done());
  EXPECT_TRUE(front.Await(release).has_done());
}

// Everything at once, for the thread sanitizer: chains on lanes, graphs of several segments on
// workers, eviction, reads, buffers and modules that come and go.
class EngineUnderLoad : public ::testing::TestWithParam<uint64_t> {};

TEST_P(EngineUnderLoad, GivesTheResultsOfRunningEachClientsCommandsInOrder) {
  constexpr std::array kLengths = {1, 2, 3, 40, 1100, 4200};
  struct State {
    uint64_t client, buffer;
    std::vector<uint64_t> graphs;
    std::array<uint64_t, 3> counters{};
  };
  FakeFront front(GetParam());
  std::vector<State> states(3);
  for (State& state : states) {
    state.client = front.AddClient();
    state.buffer = front.CreateBuffer(state.client, 3);
    for (const int length : kLengths)
      state.graphs.push_back(front.Prepare(state.client, "step", length));
  }
  std::mt19937 random(7);
  std::vector<uint64_t> tags;
  for (int round = 0; round < 600; ++round) {
    State& state = states[random() % states.size()];
    const int counter = random() % 3;
    const size_t graph = random() % (round % 20 == 0 ? kLengths.size() : 4);
    const int64_t a = random() % 3;
    tags.push_back(front.Launch(state.client, state.graphs[graph], state.buffer, counter, a,
                                static_cast<v1::CachePolicy>(random() % 4)));
    state.counters[counter] = Stepped(state.counters[counter], a, kLengths[graph]);
    if (round % 25 == 0) tags.push_back(front.LoadModule(state.client, std::to_string(round)));
    if (round % 16 != 0) continue;
    ASSERT_EQ(front.ReadCounter(state.client, state.buffer, counter), state.counters[counter])
        << round;
    tags.push_back(front.Release(state.client, state.buffer));
    state.buffer = front.CreateBuffer(state.client, round % 3 == 0 ? 300'000 : 3,
                                      round % 32 == 0 ? v1::HOME_HOST : v1::HOME_DEVICE);
    state.counters = {};
    EXPECT_LE(front.Snapshot().cache().devices(0).bytes(), GetParam());
  }
  for (const uint64_t tag : tags) EXPECT_EQ(front.Await(tag).error().message(), "");
  for (const State& state : states) {
    for (int counter = 0; counter < 3; ++counter)
      EXPECT_EQ(front.ReadCounter(state.client, state.buffer, counter), state.counters[counter]);
  }
}

INSTANTIATE_TEST_SUITE_P(Budgets, EngineUnderLoad,
                         ::testing::Values(0, 3 * kRoomForOneSmallGraph, kAmple));

}  // namespace
}  // namespace stfd::testing
