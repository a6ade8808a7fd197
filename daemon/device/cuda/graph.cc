#include "daemon/device/cuda/graph.h"

#include <ranges>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/node_params.h"

namespace stfd::cuda {

absl::StatusOr<std::unique_ptr<Executable>> CudaExecutable::Create(Context context,
                                                                   const Topology& topology,
                                                                   std::span<const Node> nodes) {
  context.MakeCurrent();
  auto result = std::make_unique<CudaExecutable>(context);
  RETURN_IF_ERROR(CU(cuGraphCreate, &result->graph_, 0));
  result->nodes_.resize(nodes.size());
  std::vector<CUgraphNode> after;
  for (uint32_t index = 0; index < nodes.size(); ++index) {
    after.clear();
    const std::span<const uint16_t> predecessors = topology.Predecessors(index);
    // Oldest first, as a graph that is written by hand would list them.
    for (const uint16_t from : std::views::reverse(predecessors)) {
      after.push_back(result->nodes_[from]);
    }
    RETURN_IF_ERROR(std::visit(
        [&](const auto& node) { return result->Add(result->nodes_[index], after, node); },
        nodes[index]));
  }
  RETURN_IF_ERROR(CU(cuGraphInstantiateWithFlags, &result->executable_, result->graph_, 0));
  return result;
}

CudaExecutable::~CudaExecutable() {
  context_.MakeCurrent();
  if (executable_ != nullptr) Api().cuGraphExecDestroy(executable_);
  if (graph_ != nullptr) Api().cuGraphDestroy(graph_);
}

bool CudaExecutable::Patch(uint32_t index, const Node& node) {
  context_.MakeCurrent();
  return std::visit([&](const auto& changed) { return Update(nodes_[index], changed); }, node) ==
         CUDA_SUCCESS;
}

absl::Status CudaExecutable::Add(CUgraphNode& added, Dependencies after, const KernelNode& node) {
  RETURN_IF_ERROR(CU(cuGraphAddKernelNode, &added, graph_, after.data(), after.size(),
                     KernelParams(node).get()));
  const LaunchConfig config(node.shape, nullptr);
  for (const CUlaunchAttribute& attribute : config.attributes()) {
    RETURN_IF_ERROR(CU(cuGraphKernelNodeSetAttribute, added, attribute.id, &attribute.value));
  }
  return absl::OkStatus();
}

CUresult CudaExecutable::Update(CUgraphNode target, const KernelNode& node) {
  return Api().cuGraphExecKernelNodeSetParams(executable_, target, KernelParams(node).get());
}

absl::Status CudaExecutable::Add(CUgraphNode& added, Dependencies after, const CopyNode& node) {
  const CUDA_MEMCPY3D params = CopyParams(node);
  return CU(cuGraphAddMemcpyNode, &added, graph_, after.data(), after.size(), &params,
            context_.handle);
}

CUresult CudaExecutable::Update(CUgraphNode target, const CopyNode& node) {
  const CUDA_MEMCPY3D params = CopyParams(node);
  return Api().cuGraphExecMemcpyNodeSetParams(executable_, target, &params, context_.handle);
}

absl::Status CudaExecutable::Add(CUgraphNode& added, Dependencies after, const FillNode& node) {
  const CUDA_MEMSET_NODE_PARAMS params = FillParams(node);
  return CU(cuGraphAddMemsetNode, &added, graph_, after.data(), after.size(), &params,
            context_.handle);
}

CUresult CudaExecutable::Update(CUgraphNode target, const FillNode& node) {
  const CUDA_MEMSET_NODE_PARAMS params = FillParams(node);
  return Api().cuGraphExecMemsetNodeSetParams(executable_, target, &params, context_.handle);
}

}  // namespace stfd::cuda
