#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "stfd/stfd.h"
#include "tests/support/test_daemon.h"

namespace stfd::test {

inline constexpr Transport kTransports[] = {Transport::kAuto, Transport::kGrpc};
// With an executable graph, and without one.
inline constexpr CachePolicy kBothPaths[] = {CachePolicy::kAlways, CachePolicy::kNever};

// Gives the running test its full time again, after which the process ends.
void RestartWatchdog();

// Gives each test a new client of a back end's shared daemon. Skips the test if the back end is
// "cuda" and does not start, unless STFD_REQUIRE_GPU is set.
class DaemonTest : public testing::Test {
 protected:
  virtual std::string backend() const = 0;
  virtual std::vector<std::string> flags() const { return {}; }

  void SetUp() override;
  void TearDown() override;

  TestDaemon& daemon() const { return *daemon_; }
  Client& client() { return *client_; }
  Device device(size_t index = 0) { return client().devices().at(index); }
  Report Submit(const Graph& graph, CachePolicy policy = CachePolicy::kDefault) {
    return client().submit(graph, {.cache = policy}).wait();
  }

 private:
  TestDaemon* daemon_ = nullptr;
  std::optional<Client> client_;
};

}  // namespace stfd::test
