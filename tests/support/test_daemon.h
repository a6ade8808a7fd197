#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "examples/support/private_daemon.h"
#include "stfd/client.h"

namespace stfd::test {

// Of a daemon's only engine. As EngineStatus, whose header is slow to compile.
struct EngineFigures {
  uint64_t clients = 0;
  uint64_t device_bytes = 0;
  uint64_t host_bytes = 0;
  uint64_t arena_bytes = 0;
  uint64_t shared_buffers = 0;
  uint64_t kept_buffers = 0;
};

// A private daemon that fails the test unless it keeps its engine and stops cleanly.
class TestDaemon {
 public:
  explicit TestDaemon(const std::string& backend, std::vector<std::string> flags = {},
                      const std::vector<std::string>& environment = {});
  ~TestDaemon();

  // One per back end and flags, kept until all tests have run, because a CUDA engine is slow to
  // start. Null if it does not start.
  static TestDaemon* Shared(const std::string& backend, const std::vector<std::string>& flags = {});

  const std::string& socket() const { return daemon_.socket(); }
  Client Connect(ClientOptions options = {}) const;

  EngineFigures engine() const;

  void ExpectEngineRestarts(uint32_t count) { restarts_ = count; }

 private:
  support::PrivateDaemon daemon_;
  uint32_t restarts_ = 0;
};

}  // namespace stfd::test
