#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/ir/node.h"

namespace stfd::cuda {

// Which generated kernels of a graph start while the one before them still runs, and then wait on
// the device. That hides most of the time between two kernels.
class EarlyStarts {
 public:
  EarlyStarts() = default;  // None does.
  // For a graph of one place, without loops.
  explicit EarlyStarts(const NodeGraph& graph);

  // If so, its one edge is a kEarlyEdge.
  bool StartsEarly(uint32_t index) const { return !links_.empty() && links_[index].awaited; }
  uint64_t GateOf(uint32_t index) const;

  // Of a patch. If that changes the gate of the node before it, returns that node's index.
  std::optional<uint32_t> Note(uint32_t index, const KernelNode& node);
  // For a node that Note has returned.
  const KernelNode& NodeAt(uint32_t index) const { return links_[index].node; }

 private:
  // Waiting blocks hold places on the SMs that other clients could use.
  static constexpr uint64_t kMaxWaitingBlocks = 128;

  struct Link {
    bool LetsNextStart() const { return waiting_blocks > 0 && waiting_blocks <= kMaxWaitingBlocks; }

    std::optional<uint16_t> awaited;
    uint64_t waiting_blocks = 0;  // Of the nodes that await this one.
    KernelNode node;
  };

  std::vector<Link> links_;  // By node. Empty if none starts early.
};

}  // namespace stfd::cuda
