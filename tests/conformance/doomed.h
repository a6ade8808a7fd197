#pragma once

#include <csignal>
#include <string>

#include "examples/support/child.h"
#include "stfd/client.h"
#include "tests/support/test_daemon.h"

namespace stfd::test {

// A name that no buffer has had.
inline std::string NewName() {
  static int last = 0;
  return "buffer " + std::to_string(++last);
}

// See doomed_client.cc. Once constructed, it has done its action.
class Doomed {
 public:
  Doomed(const TestDaemon& daemon, Transport transport, const std::string& action,
         const std::string& name)
      : process_({support::BuiltFile("tests/conformance/doomed_client"), daemon.socket(),
                  transport == Transport::kGrpc ? "grpc" : "ring", action, name}),
        fence_token_(process_.ReadLine().value()) {}

  const std::string& fence_token() const { return fence_token_; }
  void Kill() { process_.Signal(SIGKILL); }

 private:
  support::Child process_;
  std::string fence_token_;
};

}  // namespace stfd::test
