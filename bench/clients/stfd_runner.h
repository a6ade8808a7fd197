#pragma once

#include <cstdint>
#include <string>

#include "bench/clients/stfd_graph.h"
#include "bench/work/runner.h"
#include "bench/work/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// A client that lends its memory to the daemon by CUDA IPC handle, and launches a prepared graph.
class StfdRunner final : public Runner {
 public:
  enum class Path : uint8_t {
    kRing,
    kStreamOrdered,  // Over the ring, and done when the client's stream is.
    kGrpc,
    // The rest go over the ring.
    kParallelFor,     // Its tasks are no kernels of its own.
    kSubmit,          // It submits two equal graphs in turn, which it has built before.
    kBuildAndSubmit,  // It builds the graph anew each time.
  };

  StfdRunner(Workload work, const std::string& socket, Path path);

  // What the daemon said of the last launch.
  const Report& report() const { return report_; }

 private:
  void Launch(uint32_t number) override;

  Graph Build() const {
    return BuildGraph(workload(), borrowed_, kernel_, Generated::kParallelFor);
  }

  const Path path_;
  Client client_;
  Array<uint32_t> borrowed_;
  KernelOfTask kernel_;
  Prepared graph_;
  std::vector<Graph> equal_graphs_;
  Salts salts_{workload()};
  LaunchOptions options_;
  Report report_;
};

}  // namespace stfd::bench
