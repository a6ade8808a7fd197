#include "daemon/device/cuda/library_chain.h"

#include <algorithm>

#include "daemon/base/errors.h"

namespace stfd::cuda {
namespace {

// On a tile, potrf and trsm are chains of small kernels, and a factorisation waits for them. Larger
// ones fill the GPU, and would only hold up other clients.
uint8_t OwnRank(const Node& node) {
  constexpr int32_t kMaxTile = 4096;
  const auto* library = std::get_if<LibraryNode>(&node);
  if (library == nullptr || std::max(library->call.m, library->call.n) > kMaxTile) return 0;
  if (library->call.routine == Routine::kPotrf) return 4;
  return library->call.routine == Routine::kTrsm ? 2 : 0;
}

bool MayNeedCluster(CUfunction function) {
  int width = 0;
  return !CU(cuFuncGetAttribute, &width, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, function).ok() ||
         width != 0;
}

}  // namespace

// What such a node waits for comes just after it.
std::vector<uint8_t> LibraryChain::Ranks(const NodeGraph& graph) {
  std::vector<uint8_t> ranks;
  for (uint32_t index = 0; index < graph.nodes.size(); ++index) {
    const uint8_t own = OwnRank(graph.nodes[index]);
    if (own == 0) continue;
    ranks.resize(graph.nodes.size());
    ranks[index] = own;
    for (const uint16_t from : graph.topology.Predecessors(index)) {
      ranks[from] = std::max<uint8_t>(ranks[from], own - 1);
    }
  }
  return ranks;
}

absl::Status LibraryChain::Build(const CapturedCall& call, CUgraph graph,
                                 std::span<const CUgraphNode> after, const Options& options) {
  links_.reserve(call.launches().size());  // `after` points into it.
  for (const CapturedCall::Launch& launch : call.launches()) {
    const bool starts_early =
        launch.starts_early && (links_.empty() ? options.early_first : options.early_inside);
    ASSIGN_OR_RETURN(
        CUgraphNode added,
        band_.AddKernel(graph, after.first(starts_early ? 0 : after.size()), launch.params));
    auto attributes = launch.attributes.ThoseSet();
    if (options.rank) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PRIORITY});
      attributes.back().value.priority = band_.PriorityOf(*options.rank);
    }
    for (const CUlaunchAttribute& attribute : attributes) {
      RETURN_IF_ERROR(
          InContext(absl::StrCat("launch attribute ", attribute.id),
                    CU(cuGraphKernelNodeSetAttribute, added, attribute.id, &attribute.value)));
    }
    if (starts_early) {
      RETURN_IF_ERROR(CU(cuGraphAddDependencies, graph, after.data(), &added, &kEarlyEdge, 1));
    }
    links_.push_back({added, launch.params.func, launch.attributes, starts_early});
    after = {&links_.back().node, 1};
  }
  return absl::OkStatus();
}

// Factors of 0 and 1 select other kernels. Those can take a node's place if they launch alike.
bool LibraryChain::Patch(CUgraphExec executable, const CapturedCall& call) {
  const auto fits = [](const Link& link, const CapturedCall::Launch& launch) {
    return link.attributes == launch.attributes && (launch.starts_early || !link.starts_early) &&
           (link.function == launch.params.func ||
            (!MayNeedCluster(link.function) && !MayNeedCluster(launch.params.func)));
  };
  if (!std::ranges::equal(links_, call.launches(), fits)) return false;
  for (size_t i = 0; i < links_.size(); ++i) {
    if (!band_.PatchKernel(executable, links_[i].node, call.launches()[i].params)) return false;
  }
  return true;
}

}  // namespace stfd::cuda
