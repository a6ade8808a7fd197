#include "daemon/device/cuda/captured_call.h"

#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/errors.h"

namespace stfd::cuda {
namespace {

struct OrderedNode {
  CUgraphNode node = nullptr;
  bool starts_early = false;
};

// Each node after its predecessors. All of them must follow one root.
absl::StatusOr<std::vector<OrderedNode>> NodesInOrder(CUgraph graph) {
  size_t count = 0;
  RETURN_IF_ERROR(CU(cuGraphGetEdges, graph, nullptr, nullptr, nullptr, &count));
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count > 0) {
    RETURN_IF_ERROR(CU(cuGraphGetEdges, graph, from.data(), to.data(), data.data(), &count));
  }
  struct Links {
    absl::InlinedVector<size_t, 1> edges_out;
    uint32_t edges_in = 0;
    uint32_t edges_passed = 0;
  };
  absl::flat_hash_map<CUgraphNode, Links> links;
  for (size_t edge = 0; edge < count; ++edge) {
    links[from[edge]].edges_out.push_back(edge);
    ++links[to[edge]].edges_in;
  }

  size_t roots = 0;
  RETURN_IF_ERROR(CU(cuGraphGetRootNodes, graph, nullptr, &roots));
  if (roots != 1) return Fail(ErrorKind::kUnsupported, "a capture has ", roots, " roots");
  std::vector<OrderedNode> order(1);
  RETURN_IF_ERROR(CU(cuGraphGetRootNodes, graph, &order[0].node, &roots));
  for (size_t next = 0; count > 0 && next < order.size(); ++next) {
    for (const size_t edge : links.at(order[next].node).edges_out) {
      Links& target = links.at(to[edge]);
      if (++target.edges_passed < target.edges_in) continue;
      const bool early = data[edge].from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC &&
                         target.edges_in == 1 && next + 1 == order.size();
      order.push_back({to[edge], early});
    }
  }
  return order;
}

bool IsWithinDevice(const CUDA_MEMCPY3D& copy) {
  return copy.srcMemoryType == CU_MEMORYTYPE_DEVICE && copy.dstMemoryType == CU_MEMORYTYPE_DEVICE &&
         copy.Depth == 1 && copy.srcZ == 0 && copy.dstZ == 0;
}

}  // namespace

auto CapturedCall::Attributes::ThoseSet() const
    -> absl::InlinedVector<CUlaunchAttribute, kIds.size()> {
  absl::InlinedVector<CUlaunchAttribute, kIds.size()> set;
  for (size_t i = 0; i < kIds.size(); ++i) {
    if (values[i][0] == 0) continue;
    set.push_back({.id = kIds[i]});
    std::memcpy(&set.back().value, values[i].data(), sizeof(values[i]));
  }
  return set;
}

absl::StatusOr<CapturedCall> CapturedCall::Of(const Builtins& builtins, CUstream stream,
                                              absl::FunctionRef<absl::Status()> work) {
  RETURN_IF_ERROR(CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  // The edge from this kernel shows whether the library's first one may start early.
  absl::Status status = LaunchKernel(builtins.Nothing(), stream);
  if (status.ok()) status = work();
  CUgraph graph = nullptr;
  status.Update(CU(cuStreamEndCapture, stream, &graph));
  CapturedCall result;
  result.graph_.reset(graph);
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(result.ReadGraph(builtins));
  return result;
}

absl::Status CapturedCall::Issue(CUstream stream) const {
  for (const Launch& launch : launches_) {
    const CUDA_KERNEL_NODE_PARAMS& kernel = launch.params;
    auto attributes = launch.attributes.ThoseSet();
    const CUlaunchConfig config{kernel.gridDimX,       kernel.gridDimY,
                                kernel.gridDimZ,       kernel.blockDimX,
                                kernel.blockDimY,      kernel.blockDimZ,
                                kernel.sharedMemBytes, stream,
                                attributes.data(),     static_cast<unsigned>(attributes.size())};
    RETURN_IF_ERROR(CU(cuLaunchKernelEx, &config, kernel.func, kernel.kernelParams, kernel.extra));
  }
  return absl::OkStatus();
}

absl::Status CapturedCall::ReadGraph(const Builtins& builtins) {
  ASSIGN_OR_RETURN(const std::vector<OrderedNode> order, NodesInOrder(graph_.get()));
  for (const OrderedNode& next : std::span(order).subspan(1)) {
    RETURN_IF_ERROR(ReadNode(builtins, next.node, next.starts_early));
  }
  if (launches_.empty()) AddOwn(builtins.Nothing());
  return absl::OkStatus();
}

absl::Status CapturedCall::ReadNode(const Builtins& builtins, CUgraphNode node, bool starts_early) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  RETURN_IF_ERROR(CU(cuGraphNodeGetType, node, &type));
  if (type == CU_GRAPH_NODE_TYPE_EMPTY) return absl::OkStatus();
  if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
    CUDA_MEMSET_NODE_PARAMS fill{};
    RETURN_IF_ERROR(CU(cuGraphMemsetNodeGetParams, node, &fill));
    AddOwn(builtins.Fill(fill));
    return absl::OkStatus();
  }
  if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    CUDA_MEMCPY3D copy{};
    RETURN_IF_ERROR(CU(cuGraphMemcpyNodeGetParams, node, &copy));
    if (!IsWithinDevice(copy)) {
      return Fail(ErrorKind::kUnsupported, "the library copies memory of the host");
    }
    AddOwn(builtins.Copy(copy));
    return absl::OkStatus();
  }
  // Memory that a library allocates would escape the budget.
  if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
    return Fail(ErrorKind::kUnsupported, "the library ",
                type == CU_GRAPH_NODE_TYPE_MEM_ALLOC
                    ? "allocates memory of its own"
                    : absl::StrCat("adds a graph node of type ", type));
  }

  Launch& launch = launches_.emplace_back(Launch{.starts_early = starts_early});
  RETURN_IF_ERROR(CU(cuGraphKernelNodeGetParams, node, &launch.params));
  if (launch.params.func == nullptr) {
    RETURN_IF_ERROR(CU(cuKernelGetFunction, &launch.params.func, launch.params.kern));
  }
  launch.params.kern = nullptr;
  launch.params.ctx = nullptr;
  for (size_t i = 0; i < Attributes::kIds.size(); ++i) {
    // It fails for an attribute that this GPU does not have.
    const CUlaunchAttributeID id = Attributes::kIds[i];
    CUlaunchAttributeValue value{};
    if (Api().cuGraphKernelNodeGetAttribute(node, id, &value) != CUDA_SUCCESS) continue;
    const bool has_axes = id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
                          id == CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION;
    std::memcpy(launch.attributes.values[i].data(), &value, (has_axes ? 3 : 1) * sizeof(uint32_t));
  }
  return absl::OkStatus();
}

void CapturedCall::AddOwn(KernelNode node) {
  own_kernels_.push_back(std::make_unique<OwnKernel>(std::move(node)));
  launches_.push_back({.params = *own_kernels_.back()->params.get()});
}

}  // namespace stfd::cuda
