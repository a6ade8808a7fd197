#include "daemon/device/cuda/start_order.h"

#include <numeric>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace stfd::cuda {
namespace {

using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class LineUpTest : public ::testing::Test {
 protected:
  // Returns the first of them.
  uint16_t Add(size_t count, const std::vector<uint16_t>& predecessors = {}, uint32_t blocks = 1) {
    const uint16_t first = topology_.nodes();
    for (size_t i = 0; i < count; ++i) {
      for (const uint16_t from : predecessors) topology_.AddEdgeFrom(from);
      topology_.AddNode();
      nodes_.emplace_back(KernelNode{.shape = {.grid = {blocks, 1, 1}}});
    }
    return first;
  }

  std::vector<StartOrder> Orders(int except = -1) const {
    return LineUp({topology_, nodes_}, [&](uint16_t node) { return node != except; });
  }

 private:
  Topology topology_;
  std::vector<Node> nodes_;
};

TEST_F(LineUpTest, OnlyAGraphWiderThanTheLinesGetsOrders) {
  Add(kStartLines);
  EXPECT_THAT(Orders(), IsEmpty());
  Add(2);
  EXPECT_THAT(Orders(), UnorderedElementsAre(StartOrder{0, 32}, StartOrder{1, 33}));
  EXPECT_THAT(Orders(/*except=*/0), UnorderedElementsAre(StartOrder{1, 33}));
}

TEST_F(LineUpTest, BranchesAreLinedUpUnlessTheyJoin) {
  std::vector<uint16_t> branches(kStartLines + 1);
  std::iota(branches.begin(), branches.end(), Add(branches.size(), {Add(1)}));
  EXPECT_THAT(Orders(), UnorderedElementsAre(StartOrder{1, 33}));
  Add(1, branches);
  EXPECT_THAT(Orders(), IsEmpty());
}

TEST_F(LineUpTest, ANodeFollowsOneWithOtherPredecessorsOnlyFromFarBehind) {
  Add(kStartLines);
  uint16_t trunk = Add(1);
  for (int depth = 1; depth < 3; ++depth) trunk = Add(1, {trunk});
  Add(1, {trunk});
  const uint16_t far = Add(2, {Add(1, {trunk})});
  EXPECT_THAT(Orders(), UnorderedElementsAre(StartOrder{1, far},
                                             StartOrder{2, static_cast<uint16_t>(far + 1)}));
}

TEST_F(LineUpTest, NothingFollowsANodeThatWaitsForAnotherKindOfTask) {
  Add(kStartLines, {Add(1, {}, /*blocks=*/1'000'000)});
  uint16_t trunk = Add(1);
  for (int depth = 0; depth < 10; ++depth) trunk = Add(1, {trunk});
  Add(2, {trunk});
  EXPECT_THAT(Orders(), IsEmpty());
}

TEST_F(LineUpTest, TheEndOfAChainIsLeftAlone) {
  Add(kStartLines);
  uint16_t last = Add(1);
  for (int depth = 0; depth < 10; ++depth) last = Add(1, {last});
  EXPECT_THAT(Orders(), IsEmpty());
}

}  // namespace
}  // namespace stfd::cuda
