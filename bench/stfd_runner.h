#pragma once

#include <cstdint>
#include <string>

#include "bench/runner.h"
#include "bench/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// A client that lends its memory to the daemon by CUDA IPC handle, and launches a prepared graph.
class StfdRunner final : public Runner {
 public:
  enum class Path : uint8_t {
    kRing,
    kStreamOrdered,  // Over the ring, and done when the client's stream is.
    kGrpc,
  };

  StfdRunner(Workload work, const std::string& socket, Path path);

  // What the daemon said of the last launch.
  const Report& report() const { return report_; }

 private:
  void Launch(uint32_t number) override;

  Client client_;
  Array<uint32_t> borrowed_;
  Prepared graph_;
  LaunchOptions options_;
  Report report_;
};

}  // namespace stfd::bench
