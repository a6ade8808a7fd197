#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "daemon/cache/graph_cache.h"
#include "daemon/cache/statistics.h"
#include "daemon/ir/limits.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

using enum GraphCache::Action;
using enum CacheReason;
using Decision = GraphCache::Decision;
using Patience = GraphCache::Patience;

struct Launch {
  uint64_t key = 0;
  CachePolicy policy = CachePolicy::kAuto;
  uint64_t client = 1;
  const void* queue = nullptr;
  const void* bindings = nullptr;
  uint64_t bytes = 100;
  Patience patience = Patience::kAlways;
  CallSite* site = nullptr;
  std::optional<uint64_t> original = std::nullopt;
};

// Hashes collide from 1000 on.
std::shared_ptr<const PlanKey> KeyOf(const Launch& launch) {
  return std::make_shared<const PlanKey>(launch.key % 1000, std::vector{launch.key});
}

// Room for five executables of the usual size.
class CacheTest : public testing::Test {
 protected:
  Decision Acquire(const Launch& launch) {
    const auto key = KeyOf(launch);
    return cache_.Acquire({key,
                           [&] { return launch.bytes; },
                           launch.policy,
                           {launch.client, launch.site},
                           launch.bindings,
                           launch.queue,
                           launch.patience,
                           Priority::kNormal,
                           launch.original});
  }

  void DestroyEvicted() {
    for (const uint64_t bytes : std::exchange(dying_, {})) cache_.Destroyed(bytes);
  }

  // From start to end, as the engine would.
  std::pair<GraphCache::Action, CacheReason> Run(const Launch& launch) {
    Decision decision = Acquire(launch);
    if (decision.action == kWait) {
      DestroyEvicted();
      decision = Acquire(launch);
    }
    if (launch.site != nullptr) {
      const Report report{
          .outcome = decision.action == kReuse ? CacheOutcome::kHit : CacheOutcome::kInstantiated,
          .reason = decision.reason,
          .lost = Duration(10)};
      cache_.Count(launch.client, *launch.site, KeyOf(launch), decision.instance, report, {});
    }
    if (decision.instance != nullptr) cache_.Release(*decision.instance);
    return {decision.action, decision.reason};
  }

  void Fill(CachePolicy policy = CachePolicy::kAuto) {
    for (uint64_t key = 1; key <= 5; ++key) ASSERT_EQ(Run({key, policy}).first, kBuild);
  }

  std::vector<uint64_t> dying_;
  GraphCache cache_{
      500, [this](std::unique_ptr<CachedGraph>, uint64_t bytes) { dying_.push_back(bytes); }};
};

TEST_F(CacheTest, ClientsShareAStructureButNotAHash) {
  EXPECT_EQ(Run({1}), std::pair(kBuild, kFirstSeen));
  EXPECT_EQ(Run({.key = 1, .client = 2}), std::pair(kReuse, kNone));
  EXPECT_EQ(Run({1001}), std::pair(kBuild, kFirstSeen));
  EXPECT_EQ(cache_.usage().entries, 2U);
}

TEST_F(CacheTest, TheRewriteOfAReusedGraphGetsInAndOutlastsAScan) {
  CallSite site;
  Fill();
  Run({.key = 1, .site = &site});
  EXPECT_EQ(Run({.key = 6, .original = 2}), std::pair(kBypass, kNotAdmitted));
  EXPECT_EQ(Run({.key = 7, .original = 1}), std::pair(kBuild, kFirstSeen));
  for (uint64_t key = 10; key < 20; ++key) Run({key, CachePolicy::kAlways});
  EXPECT_EQ(Run({7}).first, kReuse);
}

TEST_F(CacheTest, BypassesSayWhy) {
  Run({1});
  EXPECT_EQ(Run({1, CachePolicy::kNever}), std::pair(kBypass, kPolicy));
  EXPECT_EQ(Run({.key = 2, .policy = CachePolicy::kPin, .bytes = 501}),
            std::pair(kBypass, kTooLarge));
  cache_.SetBudget(0);
  EXPECT_EQ(Run({1, CachePolicy::kAlways}), std::pair(kBypass, kPolicy));
}

TEST_F(CacheTest, ABusyExecutableIsQueuedOnlyBehindItself) {
  const int queue = 0;
  const Decision first = Acquire({.key = 1, .queue = &queue});
  EXPECT_EQ(Acquire({.key = 1, .queue = &queue}).instance, first.instance);
  EXPECT_EQ(Acquire({.key = 1, .client = 2, .queue = &queue}).reason, kAllBusy);
  EXPECT_EQ(Acquire({.key = 1, .queue = nullptr}).reason, kAllBusy);
  EXPECT_EQ(cache_.usage().entries, 1U);
  EXPECT_EQ(cache_.usage().executables, 3U);
}

TEST_F(CacheTest, ClientsThatTakeTurnsEndUpWithAnExecutableEach) {
  for (uint64_t turn = 0; turn < 3000; ++turn) Run({.key = 1, .client = turn % 3});
  EXPECT_EQ(cache_.usage().executables, 3U);
}

TEST_F(CacheTest, ClientsThatComeOnceShareOneExecutable) {
  for (uint64_t client = 0; client < 1000; ++client) Run({.key = 1, .client = client});
  EXPECT_EQ(cache_.usage().executables, 1U);
}

TEST_F(CacheTest, TakingTurnsEvictsNothing) {
  Fill();
  for (uint64_t turn = 0; turn < 1000; ++turn)
    ASSERT_EQ(Run({.key = 1, .client = turn % 3}).first, kReuse);
}

TEST_F(CacheTest, AClientGetsTheExecutableThatNeedsNoPatch) {
  const int a = 0;
  const int b = 0;
  const std::vector<Launch> launches = {{.key = 1, .client = 2},
                                        {.key = 1, .queue = &a, .bindings = &a},
                                        {.key = 1, .queue = &b, .bindings = &b}};
  const std::vector<Decision> first = {Acquire(launches[0]), Acquire(launches[1]),
                                       Acquire(launches[2])};
  for (const Decision& decision : first) cache_.Release(*decision.instance);
  for (const int i : {2, 1, 0}) EXPECT_EQ(Acquire(launches[i]).instance, first[i].instance);
}

TEST_F(CacheTest, WhenFullAutoAdmitsOnlyWhatItSeesAgain) {
  Fill();
  EXPECT_EQ(Run({6}), std::pair(kBypass, kNotAdmitted));
  EXPECT_EQ(cache_.usage().evictions, 0U);
  EXPECT_EQ(Run({6}), std::pair(kBuild, kNotAdmitted));
  EXPECT_EQ(Run({1}), std::pair(kBuild, kEvicted));
  EXPECT_EQ(cache_.usage().evictions, 2U);
}

TEST_F(CacheTest, AScanLeavesTheHotSet) {
  for (const uint64_t key : {1, 2, 3, 1, 2, 3}) Run({key});
  for (uint64_t key = 10; key < 100; ++key)
    ASSERT_EQ(Run({key, CachePolicy::kAlways}).first, kBuild);
  for (const uint64_t key : {1, 2, 3}) EXPECT_EQ(Run({key}).first, kReuse);
}

TEST_F(CacheTest, EvictedBytesCountUntilDestroyed) {
  Fill();
  EXPECT_EQ(Acquire({6, CachePolicy::kAlways}).evictions, 1U);
  const Decision again = Acquire({6, CachePolicy::kAlways});
  EXPECT_EQ(again.action, kWait);
  EXPECT_EQ(again.evictions, 0U);
  EXPECT_EQ(cache_.usage().bytes, 500U);
  DestroyEvicted();
  EXPECT_EQ(Acquire({6, CachePolicy::kAlways}).action, kBuild);
}

TEST_F(CacheTest, TheImpatientEvictNothing) {
  Fill();
  EXPECT_EQ(Acquire({.key = 6, .patience = Patience::kOnlyIfRoom}).action, kWait);
  EXPECT_EQ(Run({6}).first, kBypass) << "it was remembered";
  EXPECT_EQ(Acquire({.key = 6, .patience = Patience::kIfPolicyInsists}).action, kBypass);
  EXPECT_EQ(Acquire({.key = 6, .policy = CachePolicy::kAlways, .patience = Patience::kNone}).action,
            kBypass);
  EXPECT_EQ(cache_.usage().evictions, 0U);
}

TEST_F(CacheTest, PinsYieldOnlyToASmallerBudget) {
  Fill(CachePolicy::kPin);
  EXPECT_EQ(Run({6, CachePolicy::kPin}), std::pair(kBypass, kNotAdmitted));
  EXPECT_EQ(cache_.usage().pinned_entries, 5U);
  cache_.SetBudget(250);
  DestroyEvicted();
  EXPECT_EQ(cache_.usage().bytes, 200U);
}

TEST_F(CacheTest, ADroppedExecutableOutlivesItsLaunches) {
  const Decision running = Acquire({1, CachePolicy::kPin});
  const Decision refused = Acquire({1});
  cache_.Drop(*refused.instance, kPatchRefused);
  cache_.Release(*refused.instance);
  EXPECT_TRUE(dying_.empty());
  EXPECT_EQ(Run({1}), std::pair(kBuild, kPatchRefused));
  EXPECT_EQ(cache_.usage().pinned_entries, 1U);
  cache_.Release(*running.instance);
  EXPECT_EQ(dying_.size(), 1U);
}

TEST_F(CacheTest, RandomTrafficKeepsTheBudgetAndLeaksNothing) {
  std::mt19937 random(7);
  std::vector<GraphCache::Instance*> running;
  for (int round = 0; round < 20'000; ++round) {
    const uint64_t key = random() % 20;
    const auto policy = key == 0 ? CachePolicy::kPin : static_cast<CachePolicy>(1 + random() % 3);
    const Decision decision =
        Acquire({.key = key, .policy = policy, .client = random() % 3, .bytes = 20 + 10 * key});
    if (decision.instance != nullptr) running.push_back(decision.instance);
    // Only a destruction ends a wait.
    ASSERT_TRUE(decision.action != kWait || cache_.HasDying());
    ASSERT_LE(cache_.usage().bytes, 500U);
    while (running.size() > random() % 4) {
      std::swap(running[random() % running.size()], running.back());
      cache_.Release(*running.back());
      running.pop_back();
    }
    if (random() % 2 == 0) DestroyEvicted();
  }
  cache_.SetBudget(0);
  for (GraphCache::Instance* instance : running) cache_.Release(*instance);
  DestroyEvicted();
  EXPECT_EQ(cache_.usage().bytes, 0U);
  EXPECT_EQ(cache_.usage().entries, 0U);
}

TEST_F(CacheTest, AFlushSparesPinsUnlessToldOtherwise) {
  Run({1, CachePolicy::kPin});
  Run({2});
  Run({.key = 3, .bytes = 50});
  const GraphCache::Flushed flushed = cache_.Flush(/*even_pinned=*/false);
  EXPECT_EQ(flushed.executables, 2U);
  EXPECT_EQ(flushed.bytes, 150U);
  EXPECT_EQ(Run({1}).first, kReuse);
  EXPECT_EQ(Run({2}), std::pair(kBuild, kEvicted));

  EXPECT_EQ(cache_.Flush(/*even_pinned=*/true).executables, 2U);
  EXPECT_EQ(Run({1}), std::pair(kBuild, kEvicted));
  EXPECT_EQ(cache_.usage().pinned_entries, 0U);
}

TEST_F(CacheTest, AFlushEndsThePinOfAnEntryThatASmallerBudgetHadEvicted) {
  Run({1, CachePolicy::kPin});
  cache_.SetBudget(0);
  cache_.SetBudget(500);
  cache_.Flush(/*even_pinned=*/true);
  EXPECT_EQ(Run({1}).first, kBuild);
  EXPECT_EQ(cache_.usage().pinned_entries, 0U);
}

TEST_F(CacheTest, AFlushedExecutableOutlivesItsLaunch) {
  const Decision running = Acquire({1});
  const Decision failing = Acquire({2});
  EXPECT_EQ(cache_.Flush(/*even_pinned=*/false).executables, 2U);
  EXPECT_TRUE(dying_.empty());
  EXPECT_EQ(Run({1}).first, kBuild);

  cache_.Drop(*failing.instance, kNotAdmitted);
  cache_.Release(*failing.instance);
  cache_.Release(*running.instance);
  DestroyEvicted();
  EXPECT_EQ(cache_.usage().bytes, 100U);
}

TEST_F(CacheTest, WhatComesAgainIsNoLongerCountedAsNeverReused) {
  CallSite site;
  for (const uint64_t key : {1, 2, 3, 1, 1}) Run({.key = key, .site = &site});
  EXPECT_EQ(site.WasteOf(WasteKind::kNeverReused).launches, 2U);
  EXPECT_EQ(site.WasteOf(WasteKind::kNeverReused).lost, Duration(20));
  EXPECT_EQ(site.lost, Duration(30));
}

TEST_F(CacheTest, AMissNamesWhoEvictedItsEntry) {
  CallSite victim;
  CallSite bully;
  Run({.key = 9, .site = &victim});
  for (uint64_t key = 1; key <= 5; ++key)
    Run({.key = key, .policy = CachePolicy::kAlways, .client = 7, .site = &bully});
  Run({.key = 9, .site = &victim});
  const Eviction eviction = victim.last_miss.eviction.value_or(Eviction{EvictionCause::kMemory});
  EXPECT_EQ(eviction.cause, EvictionCause::kLaunch);
  EXPECT_EQ(eviction.by.client, 7U);
  EXPECT_EQ(eviction.by.site, &bully);
  EXPECT_EQ(victim.WasteOf(WasteKind::kThrashing).launches, 1U);
  EXPECT_EQ(victim.WasteOf(WasteKind::kNeverReused).launches, 0U);
}

TEST_F(CacheTest, AStandingPinGetsIntoAFullCacheAndStays) {
  Fill();
  cache_.Pin(9);
  EXPECT_EQ(Run({9}).first, kBuild);
  EXPECT_EQ(cache_.Flush(/*even_pinned=*/false).executables, 4U);
  EXPECT_EQ(cache_.usage().pinned_entries, 1U);
  EXPECT_TRUE(cache_.Unpin(9));
  EXPECT_FALSE(cache_.Unpin(8));
  EXPECT_EQ(cache_.usage().pinned_entries, 0U);
  EXPECT_EQ(cache_.Flush(/*even_pinned=*/false).executables, 1U);
}

TEST(CallSiteTable, StaysBounded) {
  CallSiteTable table(0);
  const CallSite* first = &table.For("a.cc", 0);
  for (uint32_t line = 1; line < 2 * limits::kCallSites; ++line) {
    table.For("a.cc", line).counters.Add(Report{.outcome = CacheOutcome::kHit});
  }
  EXPECT_EQ(table.rows().size(), limits::kCallSites + 1);
  EXPECT_EQ(table.For("", 0).counters.Count(CacheOutcome::kHit), limits::kCallSites);
  EXPECT_EQ(&table.For("a.cc", 0), first);
}

TEST(CallSiteTable, KeepsTheEndOfALongPath) {
  CallSiteTable table(0);
  const std::string_view file = table.For(std::string(1000, 'x') + "/main.cc", 1).file;
  EXPECT_EQ(file.size(), limits::kNameBytes);
  EXPECT_TRUE(file.ends_with("/main.cc"));
}

}  // namespace
}  // namespace stfd
