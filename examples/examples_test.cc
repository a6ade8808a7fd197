#include <string>

#include "client/cpp/admin.h"
#include "examples/support/private_daemon.h"
#include "gmock/gmock.h"

namespace stfd::support {
namespace {

using ::testing::HasSubstr;

std::string OutputOf(const std::string& example, const std::string& socket = "") {
  Child child({BuiltFile("examples/" + example)}, {.environment = {"STFD_SOCKET=" + socket}});
  const std::string output = child.ReadAll();
  EXPECT_EQ(child.Wait(), 0) << output;
  return output;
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
  const PrivateDaemon daemon;
  if (get_status(daemon.socket()).backend() != "cuda") GTEST_SKIP() << "no GPU";
  EXPECT_EQ(OutputOf("own_kernel", daemon.socket()), "42 42\n");
}

TEST(Examples, Demo) { EXPECT_THAT(OutputOf("demo"), HasSubstr("All results are correct")); }

}  // namespace
}  // namespace stfd::support
