// What the integration tests share.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "examples/support/private_daemon.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/raw_session.h"

namespace stfd::test {

using absl::Substitute;

// False if it still does not hold after far longer than anything should take.
bool Eventually(const std::function<bool()>& condition);

bool HasEnded(pid_t pid);

MATCHER_P(IsRefused, code, "") { return arg.error().code() == code; }

MATCHER(IsDone, "") { return arg.has_done(); }

// A daemon with the host back end.
struct HostDaemon : support::PrivateDaemon {
  explicit HostDaemon(std::vector<std::string> flags = {});

  Endpoint endpoint() const { return {socket()}; }
  // Of the only one. Empty if there is none.
  v1::EngineStatus engine() const;
};

// For tests that only need a session. They share a daemon, so that a source compiles once.
class SessionTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { shared_daemon = std::make_unique<HostDaemon>(); }
  static void TearDownTestSuite() { shared_daemon.reset(); }
  void TearDown() override { EXPECT_EQ(shared_daemon->engine().restarts(), 0U); }

  static inline std::unique_ptr<HostDaemon> shared_daemon;
  const Endpoint endpoint_ = shared_daemon->endpoint();
  RawSession session_{endpoint_};
};

// On the device.
uint64_t NewBuffer(RawSession& session, uint64_t bytes = 1);
std::string Read(RawSession& session, uint64_t buffer, uint64_t bytes = 1);
std::string WriteCommand(uint64_t buffer, const std::string& letters);

// The contents of a Prepare that does `x = 2 * x + a` to the bytes of a buffer, so that the result
// shows how often launches ran and in what order. Slot 1 is `a`, which is 1 unless bound.
std::string StepGraph(uint64_t buffer, int bytes = 1);
// The same for a graph without source text, which sets one byte to 'f'.
std::string FillGraph(uint64_t buffer);

std::string SubmitCommand(const std::string& graph, const std::string& more = "");

}  // namespace stfd::test
