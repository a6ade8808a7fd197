#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "daemon/device/cuda/captured_call.h"

namespace stfd::cuda {

// The kernel nodes that one LibraryNode has become in a graph.
class LibraryChain {
 public:
  struct Options {
    int priority = 0;
    // Whether kernels start early where the library asks for that: inside the chain, and its first.
    bool early_inside = false;
    bool early_first = false;
  };

  // The priority of each node of a graph, as CUDA counts them: lower is more urgent. Empty if
  // all are equal.
  static std::vector<int> Priorities(const NodeGraph& graph);

  absl::Status Build(const CapturedCall& call, CUgraph graph, std::span<const CUgraphNode> after,
                     const Options& options);
  // Refuses a capture that differs in what the driver cannot update, or would not.
  bool Patch(CUgraphExec executable, const CapturedCall& call);

  CUgraphNode first() const { return links_.front().node; }
  CUgraphNode last() const { return links_.back().node; }

 private:
  struct Link {
    CUgraphNode node = nullptr;
    CUfunction function = nullptr;
    CapturedCall::Attributes attributes;
    bool starts_early = false;
  };

  std::vector<Link> links_;
};

}  // namespace stfd::cuda
