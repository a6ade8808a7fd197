#include "daemon/device/cuda/unrolled_body.h"

#include <algorithm>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/module.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/footprint.h"
#include "daemon/device/profiler.h"

namespace stfd::cuda {

bool UnrolledBody::Suits(const NodeGraph& graph, uint32_t index) {
  // With more, a round takes far longer than the conditional node, and so would an empty copy.
  constexpr uint32_t kMaxBlocks = 1024;
  const auto is_small = [](const Node& node) {
    const auto* call = std::get_if<KernelNode>(&node);
    return call != nullptr && FunctionOf(*call->kernel).gated && call->shape.grid[0] <= kMaxBlocks;
  };
  const auto& loop = std::get<LoopNode>(graph.nodes[index]);
  return loop.body_nodes > 0 && loop.body_nodes <= kMaxUnrolledNodes && loop.max_rounds > 1 &&
         std::ranges::all_of(graph.nodes.subspan(index + 1, loop.body_nodes), is_small);
}

absl::Status UnrolledBody::Build(bool can_start_early, const NodeGraph& graph, uint32_t index,
                                 const KernelNode& end_round, CUgraph body) {
  const auto& loop = std::get<LoopNode>(graph.nodes[index]);
  gate_ = loop.counter;
  // By kernel of one round.
  std::vector<std::vector<uint32_t>> predecessors(loop.body_nodes + 1);
  std::vector<bool> followed(loop.body_nodes);
  for (uint32_t at = 0; at < loop.body_nodes; ++at) {
    kernels_.push_back(std::get<KernelNode>(graph.nodes[index + 1 + at]));
    for (const uint16_t from : graph.topology.Predecessors(index + 1 + at)) {
      followed[predecessors[at].emplace_back(from - index - 1)] = true;
    }
  }
  kernels_.push_back(end_round);
  for (uint32_t at = 0; at < loop.body_nodes; ++at) {
    if (!followed[at]) predecessors.back().push_back(at);
  }

  for (const auto& list : predecessors) starts_round_.push_back(list.empty());

  const uint64_t rounds = std::min<uint64_t>(kUnrolledRounds, loop.max_rounds);
  copies_ = rounds * kernels_.size();
  for (size_t next = 0; next < copies_; ++next) {
    const size_t at = next % kernels_.size();
    const size_t first = next - at;
    const NodeScope scope(graph.names, at < loop.body_nodes ? index + 1 + at : index);
    ASSIGN_OR_RETURN(CUgraphNode added,
                     band_.AddKernel(body, {}, *KernelParams(KernelAt(next), GateOf(at)).get()));
    const CUgraphEdgeData* edge =
        can_start_early && predecessors[at].size() <= 1 ? &kEarlyEdge : nullptr;
    for (const uint32_t from : predecessors[at]) {
      RETURN_IF_ERROR(CU(cuGraphAddDependencies, body, &nodes_[first + from], &added, edge, 1));
    }
    if (first > 0 && starts_round_[at]) {
      RETURN_IF_ERROR(CU(cuGraphAddDependencies, body, &nodes_[first - 1], &added, edge, 1));
    }
    nodes_.push_back(added);
  }
  return absl::OkStatus();
}

KernelNode UnrolledBody::KernelAt(size_t copy) const {
  KernelNode node = kernels_[copy % kernels_.size()];
  if ((copy + 1) % kernels_.size() == 0 && copy + 1 < copies_) node.kernel = end_inner_round_;
  return node;
}

bool UnrolledBody::PatchKernel(CUgraphExec executable, uint32_t at, const KernelNode& node) {
  // Another would not wait for the one before it.
  if (at + 1 < kernels_.size() && !FunctionOf(*node.kernel).gated) return false;
  kernels_[at] = node;
  for (size_t copy = at; copy < nodes_.size(); copy += kernels_.size()) {
    if (!band_.PatchKernel(executable, nodes_[copy],
                           *KernelParams(KernelAt(copy), GateOf(at)).get()))
      return false;
  }
  return true;
}

bool UnrolledBody::PatchLoop(CUgraphExec executable, const LoopNode& loop,
                             const KernelNode& end_round) {
  const bool moved = std::exchange(gate_, loop.counter) != loop.counter;
  for (uint32_t at = 0; moved && at + 1 < kernels_.size(); ++at) {
    if (!PatchKernel(executable, at, KernelNode(kernels_[at]))) return false;
  }
  return PatchKernel(executable, kernels_.size() - 1, end_round);
}

}  // namespace stfd::cuda
