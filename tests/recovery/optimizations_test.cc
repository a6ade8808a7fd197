#include "tests/recovery/fixture.h"
#include "tests/recovery/injection.h"
#include "tests/support/shifting.h"

namespace stfd::test {
namespace {

TEST_P(Recovery, APatchThatIsRefusedWhileEarlierSegmentsRunLosesNoTask) {
  Injector injector;
  Start({}, {.environment = {Injector::variable()}}, Injector::kFaultyDaemon);
  Client client = Connect();
  ShiftingChain chain(client, 1500, 8);
  chain.Launch(8, 1);
  injector.Arm({.call = DeviceCall::kPatch, .nth = 1200});
  EXPECT_EQ(chain.Launch(8, 2).nodes_patched, 1199U);
  EXPECT_TRUE(injector.Fired());
  EXPECT_EQ(chain.Launch(8, 2).reason, CacheReason::kPatchRefused);
  EXPECT_EQ(chain.Launch(8, 3).cache, CacheOutcome::kUpdated);
  EXPECT_TRUE(chain.IsRight());
}

TEST_P(Recovery, AGraphIsFusedAgainByTheNextEngineAndStaysUnfusedIfItsKernelDoesNotLoad) {
  Injector injector;
  Start({"--fuse-after", "0"}, {.environment = {Injector::variable()}}, Injector::kFaultyDaemon);
  Client client = Connect();
  const auto x = client.zeros<int32_t>({3});
  Graph graph;
  AddTo(graph, x, 1);
  AddTo(graph, x, 2);
  const Prepared prepared = client.prepare(graph);
  injector.Arm({.call = DeviceCall::kLoad});
  EXPECT_EQ(prepared.launch().wait().fused_tasks, 0U);
  EXPECT_TRUE(injector.Fired());
  KillEngine();
  EXPECT_EQ(prepared.launch().wait().fused_tasks, 2U);
  EXPECT_EQ(x.to_vector(), Ints(3, 6));
}

}  // namespace
}  // namespace stfd::test
