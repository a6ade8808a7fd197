#pragma once

#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "stfd/stfd.h"
#include "tests/support/test_daemon.h"

namespace stfd::test {

// Gives each test a new client of a back end's shared daemon. Skips the test if the back end is
// "cuda" and does not start, unless STFD_REQUIRE_GPU is set.
class DaemonTest : public testing::Test {
 protected:
  virtual std::string backend() const = 0;

  void SetUp() override;
  void TearDown() override;

  TestDaemon& daemon() const { return *daemon_; }
  Client& client() { return *client_; }

 private:
  TestDaemon* daemon_ = nullptr;
  std::optional<Client> client_;
};

}  // namespace stfd::test
