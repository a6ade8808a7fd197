#include "daemon/device/cuda/early_starts.h"

#include "daemon/device/cuda/module.h"
#include "daemon/ir/entries.h"

namespace stfd::cuda {
namespace {

// Null for any other node.
const KernelNode* GatedKernelOf(const Node& node) {
  const auto* kernel = std::get_if<KernelNode>(&node);
  return kernel != nullptr && FunctionOf(*kernel->kernel).gated ? kernel : nullptr;
}

uint64_t BlocksOf(const KernelNode& node) {
  return uint64_t{node.shape.grid[0]} * node.shape.grid[1] * node.shape.grid[2];
}

}  // namespace

EarlyStarts::EarlyStarts(const NodeGraph& graph) {
  for (uint32_t index = 0; index < graph.nodes.size(); ++index) {
    const std::span<const uint16_t> before = graph.topology.Predecessors(index);
    const KernelNode* kernel = GatedKernelOf(graph.nodes[index]);
    const KernelNode* awaited =
        before.size() == 1 ? GatedKernelOf(graph.nodes[before[0]]) : nullptr;
    if (kernel == nullptr || awaited == nullptr) continue;
    const uint64_t waiting =
        BlocksOf(*kernel) + (links_.empty() ? 0 : links_[before[0]].waiting_blocks);
    if (waiting > kMaxWaitingBlocks) continue;
    links_.resize(graph.nodes.size());
    links_[index] = {.awaited = before[0], .node = *kernel};
    links_[before[0]].waiting_blocks = waiting;
    links_[before[0]].node = *awaited;
  }
}

uint64_t EarlyStarts::GateOf(uint32_t index) const {
  if (links_.empty()) return 0;
  const Link& link = links_[index];
  return (link.awaited ? kGateAwaitsLast : 0) | (link.LetsNextStart() ? kGateLetsNextStart : 0);
}

std::optional<uint32_t> EarlyStarts::Note(uint32_t index, const KernelNode& node) {
  if (links_.empty() || links_[index].node.kernel == nullptr) return std::nullopt;
  Link& link = links_[index];
  const uint64_t blocks_before = BlocksOf(link.node);
  link.node = node;
  if (!link.awaited) return std::nullopt;
  Link& awaited = links_[*link.awaited];
  const bool let = awaited.LetsNextStart();
  awaited.waiting_blocks += BlocksOf(node) - blocks_before;
  if (awaited.LetsNextStart() == let) return std::nullopt;
  return link.awaited;
}

}  // namespace stfd::cuda
