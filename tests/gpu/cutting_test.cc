#include "tests/gpu/gpu.h"
#include "tests/support/shifting.h"

namespace stfd::test {
namespace {

TEST_F(Gpu, AGraphThatIsPatchedAllOverIsCutUntilThatStops) {
  for (const bool allowed : {true, false}) {
    const TestDaemon own(backend(), allowed ? std::vector<std::string>()
                                            : std::vector<std::string>{"--no-overlapped-patching"});
    Client client = own.Connect();
    ShiftingChain chain(client, 1000, 8);
    uint32_t a = 0;
    chain.Launch(8, a);
    // Only if its launches are brief, which a loaded machine may take a while to show.
    const auto is_rebuilt = [&] {
      return chain.Launch(8, ++a).cache == CacheOutcome::kInstantiated;
    };
    if (allowed) {
      ASSERT_TRUE(Eventually(is_rebuilt));
    }
    for (int launch = 0; launch < 20; ++launch) {
      const Report report = chain.Launch(8, ++a);
      EXPECT_EQ(report.cache, CacheOutcome::kUpdated);
      EXPECT_EQ(report.nodes_patched, 1000U);
    }
    // The executable of the whole graph is still there, with older values.
    int updates = 0;
    for (int launch = 0; launch < 80; ++launch)
      updates += chain.Launch(8, a).cache != CacheOutcome::kHit;
    EXPECT_EQ(updates, allowed ? 1 : 0);
    EXPECT_TRUE(chain.IsRight());
  }
}

}  // namespace
}  // namespace stfd::test
