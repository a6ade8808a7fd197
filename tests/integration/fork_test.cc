// Processes that fork beside the C++ library. See forking_client.cc.
#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

// The parameter is the transport.
class ForkTest : public testing::TestWithParam<const char*> {
 protected:
  support::Child Play(const char* scene) const {
    // A forked child leaves the parent's objects alone, which LeakSanitizer would report.
    return {{support::BuiltFile("tests/integration/forking_client"), daemon_.socket(), GetParam(),
             scene},
            {.environment = {"LSAN_OPTIONS=detect_leaks=0"}}};
  }

  static constexpr std::string_view kHappyEnd = "the child's status is 0\nthe parent works\n";
  const HostDaemon daemon_;
};

TEST_P(ForkTest, EveryUseInTheChildThrowsAndItsExitLeavesTheParentWorking) {
  support::Child parent = Play("use");
  std::string text = parent.ReadAll();
  ASSERT_THAT(text, testing::EndsWith(kHappyEnd));
  text.resize(text.size() - kHappyEnd.size());
  const std::vector<std::string> uses = absl::StrSplit(text, '\n', absl::SkipEmpty());
  EXPECT_EQ(uses.size(), 18U);
  EXPECT_THAT(uses, testing::Each(testing::HasSubstr(Substitute(": $0 this process was forked",
                                                                int{v1::ERROR_CODE_UNSUPPORTED}))));
  EXPECT_EQ(parent.Wait(), 0);
}

TEST_P(ForkTest, AChildDoesNotProlongItsKilledParentsSessions) {
  support::Child parent = Play("linger");
  ASSERT_EQ(parent.ReadLine(), "the child lingers");
  ASSERT_EQ(daemon_.engine().clients(), 2U);
  parent.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] {
    const v1::EngineStatus engine = daemon_.engine();
    return engine.clients() + engine.buffers() + engine.device_bytes() + engine.host_bytes() == 0;
  }));
  parent.WriteLine("");
  EXPECT_EQ(parent.ReadLine(), "the child lives");
}

TEST_P(ForkTest, AChildConnectsAfterExecOrIfItsParentHadNot) {
  for (const char* scene : {"exec", "early"})
    EXPECT_EQ(Play(scene).ReadAll(), Substitute("the child works\n$0", kHappyEnd)) << scene;
}

INSTANTIATE_TEST_SUITE_P(, ForkTest, testing::Values("ring", "grpc"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stfd::test
