#include <string>
#include <vector>

#include "client/cpp/admin.h"
#include "examples/support/private_daemon.h"
#include "gmock/gmock.h"

namespace stfd::support {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Ne;

std::string OutputOf(const std::string& example, const std::string& socket = "",
                     std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.begin(), BuiltFile("examples/" + example));
  Child child(arguments, {.environment = {"STFD_SOCKET=" + socket}});
  const std::string output = child.ReadAll();
  EXPECT_EQ(child.Wait(), 0) << output;
  return output;
}

bool HasGpu() {
  static const bool kFound = get_status(PrivateDaemon().socket()).backend() == "cuda";
  return kFound;
}

TEST(Examples, Axpy) {
  const PrivateDaemon daemon;
  EXPECT_EQ(OutputOf("axpy", daemon.socket()), "instantiated hit 42 70 98 \n");
}

TEST(Examples, Heat) {
  const PrivateDaemon daemon;
  EXPECT_THAT(OutputOf("heat", daemon.socket()), HasSubstr("the wave is 0.138"));
}

TEST(Examples, OwnKernel) {
  if (!HasGpu()) GTEST_SKIP() << "no GPU";
  const PrivateDaemon daemon;
  EXPECT_EQ(OutputOf("own_kernel", daemon.socket()), "42 42\n");
}

TEST(Examples, Demo) { EXPECT_THAT(OutputOf("demo"), HasSubstr("All results are correct")); }

// Each of these compares its result with one from the CPU, and exits with 1 if they differ.
class ExamplesOn : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && !HasGpu()) GTEST_SKIP() << "no GPU";
  }

  static PrivateDaemon Start(const std::string& devices = "0") {
    return PrivateDaemon({"--backend", GetParam(), "--devices", devices});
  }
};

TEST_P(ExamplesOn, HaloExchangeSpansTwoDevices) {
  const PrivateDaemon daemon = Start(GetParam() == "cuda" ? "0,0" : "0,1");
  EXPECT_THAT(OutputOf("halo_exchange", daemon.socket()), HasSubstr("on 2 device(s)"));
}

TEST_P(ExamplesOn, HaloExchangeMakesDoWithOneDevice) {
  const PrivateDaemon daemon = Start();
  EXPECT_THAT(OutputOf("halo_exchange", daemon.socket()), HasSubstr("on 1 device(s)"));
}

TEST_P(ExamplesOn, ConjugateGradientLoopsOnTheDevice) {
  const PrivateDaemon daemon = Start();
  EXPECT_THAT(OutputOf("conjugate_gradient", daemon.socket()), HasSubstr("driven by the device"));
}

TEST_P(ExamplesOn, ConjugateGradientDrawsItself) {
  const PrivateDaemon daemon = Start();
  const auto is_drawing = AllOf(HasSubstr("digraph"), HasSubstr("q = A p"), HasSubstr("turn"));
  const std::string plain = OutputOf("conjugate_gradient", daemon.socket(), {"--dot"});
  EXPECT_THAT(plain, is_drawing);
  EXPECT_THAT(OutputOf("conjugate_gradient", daemon.socket(), {"--dot-timed"}),
              AllOf(is_drawing, Ne(plain)));
}

TEST_P(ExamplesOn, PageRank) {
  const PrivateDaemon daemon = Start();
  EXPECT_THAT(OutputOf("pagerank", daemon.socket()), HasSubstr("leads after"));
}

TEST_P(ExamplesOn, ProducerFeedsConsumer) {
  const PrivateDaemon daemon = Start();
  EXPECT_EQ(OutputOf("producer", daemon.socket()), "50 of 50 batches have the right sum\n");
}

TEST_P(ExamplesOn, TileCholesky) {
  const PrivateDaemon daemon = Start();
  EXPECT_THAT(OutputOf("cholesky", daemon.socket()), HasSubstr("35 tasks; relative residual"));
}

TEST_P(ExamplesOn, MlpReusesTheExecutableOfEachBatchSize) {
  const PrivateDaemon daemon = Start();
  EXPECT_THAT(OutputOf("mlp", daemon.socket()),
              HasSubstr("batch of 32: hit\nbatch of 1: hit\nbatch of 5: hit\n0 outputs differ"));
}

TEST_P(ExamplesOn, GroupedRunningTotal) {
  const PrivateDaemon daemon = Start();
  EXPECT_EQ(OutputOf("running_total", daemon.socket()), "the totals of 500 accounts are right\n");
}

INSTANTIATE_TEST_SUITE_P(BackEnds, ExamplesOn, ::testing::Values("host", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stfd::support
