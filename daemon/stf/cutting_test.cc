#include "daemon/stf/cutting.h"

#include "gtest/gtest.h"

namespace stfd {
namespace {

// Each of 512 nodes follows the one `distance` before it, except across multiples of `chain`.
Plan PlanOf(uint32_t distance, uint32_t chain, uint32_t segment_nodes) {
  Plan plan;
  for (uint32_t node = 0; node < 512; ++node) {
    const uint32_t at = node % segment_nodes;
    if (at == 0) plan.segments.push_back({.first_node = node});
    Topology& topology = plan.segments.back().topology;
    if (at >= distance && node % chain >= distance) topology.AddEdgeFrom(at - distance);
    topology.AddNode();
  }
  return plan;
}

TEST(Cutting, IsCheapOnlyIfItSerializesLittle) {
  const auto is_cheap = [](uint32_t distance, uint32_t chain) {
    return IsCheapCut(PlanOf(distance, chain, 512), PlanOf(distance, chain, kCutSegmentNodes));
  };
  EXPECT_TRUE(is_cheap(1, 512));
  EXPECT_TRUE(is_cheap(8, 512));
  EXPECT_FALSE(is_cheap(1, 128));  // Four chains, one after another in the program.
  EXPECT_FALSE(is_cheap(1, 1));
}

TEST(Cutting, FollowsAHabitOfPatchingMostNodesOfBriefLaunches) {
  const Report all{.nodes = 1000, .nodes_patched = 1000};
  const Report few{.nodes = 1000, .nodes_patched = 3};
  Report slow = all;
  slow.running = std::chrono::seconds(1);
  PatchingHabit habit;
  const auto cuts_after = [&](int launches, const Report& report,
                              CachePolicy policy = CachePolicy::kAuto) {
    while (launches-- > 0) habit.Note(report, policy);
    return habit.cuts();
  };
  EXPECT_FALSE(cuts_after(100, slow));
  EXPECT_FALSE(cuts_after(7, all));
  EXPECT_FALSE(cuts_after(1, few));
  EXPECT_FALSE(cuts_after(7, all));
  EXPECT_TRUE(cuts_after(1, all));
  EXPECT_TRUE(cuts_after(63, few));
  EXPECT_FALSE(cuts_after(1, few));
  EXPECT_FALSE(cuts_after(1, all, CachePolicy::kPin));
  EXPECT_FALSE(cuts_after(100, all));
}

}  // namespace
}  // namespace stfd
