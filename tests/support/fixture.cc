#include "tests/support/fixture.h"

#include <unistd.h>

#include <cstdlib>

namespace stfd::test {

void RestartWatchdog() {
  // Bundled tests run without Bazel's timeout, and a lost answer would block them for ever.
  constexpr unsigned kSecondsPerTest = 90;
  alarm(kSecondsPerTest);
}

void DaemonTest::SetUp() {
  RestartWatchdog();
  daemon_ = TestDaemon::Shared(backend(), flags());
  if (daemon_ == nullptr && backend() == "cuda" && std::getenv("STFD_REQUIRE_GPU") == nullptr) {
    GTEST_SKIP() << "no GPU";
  }
  ASSERT_TRUE(daemon_ != nullptr) << "the " << backend() << " back end does not start";
  client_.emplace(daemon_->Connect());
}

void DaemonTest::TearDown() {
  // Raises any error that the test overlooked.
  if (client_) client_->synchronize();
  client_.reset();
  alarm(0);
}

}  // namespace stfd::test
