#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "daemon/device/cuda/band.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/ir/node.h"

namespace stfd::cuda {

// The body of a loop of a few small generated kernels, several times over. A round of a conditional
// node costs as much as three such kernels. Once the loop has ended, the kernels of the remaining
// copies see that in its counter, which is their gate, and do nothing. They also start early, and
// wait for the kernel before them on the device.
class UnrolledBody {
 public:
  // `index` is the loop's.
  static bool Suits(const NodeGraph& graph, uint32_t index);

  UnrolledBody(const Band& band, const Kernel* end_inner_round)
      : band_(band), end_inner_round_(end_inner_round) {}

  // `end_round` is the kernel that ends each round.
  absl::Status Build(bool can_start_early, const NodeGraph& graph, uint32_t index,
                     const KernelNode& end_round, CUgraph body);

  // `at` counts from the body's first node.
  bool PatchKernel(CUgraphExec executable, uint32_t at, const KernelNode& node);
  bool PatchLoop(CUgraphExec executable, const LoopNode& loop, const KernelNode& end_round);

 private:
  // See stfd_enter in daemon/ops/prelude.cc.
  uint64_t GateOf(size_t at) const { return gate_ + (starts_round_[at] ? 1 : 0); }

  // Counting through all rounds.
  KernelNode KernelAt(size_t copy) const;

  Band band_;
  const Kernel* end_inner_round_;
  size_t copies_ = 0;
  uint64_t gate_ = 0;
  std::vector<KernelNode> kernels_;  // Of one round, with the one that ends it.
  std::vector<bool> starts_round_;   // Likewise.
  std::vector<CUgraphNode> nodes_;   // Of all copies, one round after another.
};

}  // namespace stfd::cuda
