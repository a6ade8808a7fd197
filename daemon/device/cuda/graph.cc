#include "daemon/device/cuda/graph.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/module.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/cuda/start_order.h"
#include "daemon/device/profiler.h"

namespace stfd::cuda {
namespace {

bool HasNestedLoops(std::span<const Node> nodes) {
  for (size_t index = 0, body_end = 0; index < nodes.size(); ++index) {
    const auto* loop = std::get_if<LoopNode>(&nodes[index]);
    if (loop == nullptr) continue;
    if (index < body_end) return true;
    body_end = index + 1 + loop->body_nodes;
  }
  return false;
}

// For a graph of one place.
bool IsLight(std::span<const Node> nodes, Place home) {
  constexpr size_t kFewNodes = 64;
  constexpr uint64_t kSmallBytes = 64 << 10;
  size_t kernels = 0;
  for (const Node& node : nodes) {
    if (const auto* copy = std::get_if<CopyNode>(&node)) {
      if (copy->bytes > kSmallBytes || (copy->to.place != home && copy->to.place != kHost))
        return false;
    } else if (const auto* fill = std::get_if<FillNode>(&node)) {
      if (fill->count * fill->element_bytes > kSmallBytes) return false;
    } else if (!std::holds_alternative<EmptyNode>(node)) {
      ++kernels;
    }
  }
  return kernels > 0 && nodes.size() <= kFewNodes;
}

// Whether it ends in a kernel that takes a programmatic edge.
bool LetsNextStartEarly(const Node& node) {
  if (const auto* kernel = std::get_if<KernelNode>(&node)) return !kernel->shape.cooperative;
  if (const auto* library = std::get_if<LibraryNode>(&node))
    return library->call.routine == Routine::kMatmul;
  return !std::holds_alternative<EmptyNode>(node);
}

}  // namespace

absl::StatusOr<std::unique_ptr<CudaExecutable>> CudaExecutable::Create(const Resources& resources,
                                                                       Place home,
                                                                       Priority priority,
                                                                       const NodeGraph& graph) {
  auto result = std::make_unique<CudaExecutable>(resources, home, priority);
  result->context_.MakeCurrent();
  RETURN_IF_ERROR(CU(cuGraphCreate, &result->graph_, 0));
  result->serial_ = HasNestedLoops(graph.nodes);
  result->simple_ = std::ranges::all_of(graph.nodes, [&](const Node& node) {
    return PlaceOf(node, home) == home && !std::holds_alternative<LoopNode>(node);
  });
  if (result->simple_ && resources.devices[home].bands[priority].has_ranks()) {
    result->ranks_ = LibraryChain::Ranks(graph);
  }
  result->early_launch_ = graph.early_launch && result->context_.HasEarlyLaunch();
  if (result->simple_ && result->early_launch_) result->early_starts_ = EarlyStarts(graph);
  result->parts_.resize(graph.nodes.size());
  result->light_ = result->simple_ && result->ranks_.empty() && IsLight(graph.nodes, home);
  ASSIGN_OR_RETURN(const std::vector<CUgraphNode> leaves,
                   result->AddAll(graph, 0, graph.nodes.size(), result->graph_, home));
  if (result->simple_ && result->early_launch_ && result->ranks_.empty())
    RETURN_IF_ERROR(result->AddStartOrders(graph));
  if (result->light_) RETURN_IF_ERROR(result->AddBeacon(leaves, graph.nodes));
  result->context_.MakeCurrent();
  if (!result->host_parts_.empty()) {
    RETURN_IF_ERROR(CU(cuEventCreate, &result->ended_, CU_EVENT_DISABLE_TIMING));
  }
  const int flags = result->ranks_.empty() ? 0 : CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  RETURN_IF_ERROR(CU(cuGraphInstantiateWithFlags, &result->executable_, result->graph_, flags));
  return result;
}

CudaExecutable::~CudaExecutable() {
  resources_.courier->Await(sent_).IgnoreError();
  context_.MakeCurrent();
  // The driver lets a launch outlive its executable, but host nodes point into this object. Waiting
  // for the whole context would spoil another thread's capture.
  if (ended_ != nullptr) {
    Api().cuEventSynchronize(ended_);
    Api().cuEventDestroy(ended_);
  }
  if (executable_ != nullptr) Api().cuGraphExecDestroy(executable_);
  if (graph_ != nullptr) Api().cuGraphDestroy(graph_);
  if (beacon_ != nullptr) resources_.devices[context_.place].beacons->GiveBack(*beacon_);
}

bool CudaExecutable::Patch(uint32_t index, const Node& node) {
  const Part& part = parts_[index];
  if (FixedPartOf(node) != part.fixed || !resources_.courier->Await(sent_).ok()) return false;
  proven_ = false;
  ContextOf(part).MakeCurrent();
  return std::visit([&](const auto& changed) { return this->Update(part, changed); }, node);
}

bool CudaExecutable::MustToggleBeacon() const {
  return optional_beacon_ != nullptr && beacon_runs_ == resources_.congested;
}

absl::Status CudaExecutable::Launch(CUstream stream) {
  RETURN_IF_ERROR(resources_.courier->Await(sent_));
  context_.MakeCurrent();
  if (MustToggleBeacon()) {
    RETURN_IF_ERROR(CU(cuGraphNodeSetEnabled, executable_, optional_beacon_, beacon_runs_ ? 0 : 1));
    beacon_runs_ = !beacon_runs_;
  }
  for (const HostPart& part : host_parts_) part.line->Append(part.next);
  absl::Status result = CU(cuGraphLaunch, executable_, stream);
  if (!result.ok()) {
    for (const HostPart& part : host_parts_) part.line->Withdraw();
  }
  if (result.ok() && beacon_runs_) ++beacon_->launches;
  if (ended_ != nullptr) result.Update(CU(cuEventRecord, ended_, stream));
  proven_ = result.ok();
  return result;
}

// With a beacon, no other call must follow. High priority does not queue behind the others.
Courier::Ticket CudaExecutable::Send(CUstream stream) {
  if (!proven_ || !beacon_runs_ || MustToggleBeacon() || priority() == Priority::kHigh) return 0;
  const Courier::Ticket ticket =
      resources_.courier->Send(resources_.devices[context_.place].context, executable_, stream);
  if (ticket == 0) return 0;
  ++beacon_->launches;
  return sent_ = ticket;
}

std::optional<Milestone> CudaExecutable::EndOfLastLaunch() const {
  if (!beacon_runs_) return std::nullopt;
  return Milestone{beacon_->arguments.word, beacon_->launches};
}

absl::Status CudaExecutable::AddStartOrders(const NodeGraph& graph) {
  static constexpr CUgraphEdgeData kOnceStarted{.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
                                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  const auto is_plain_kernel = [&](uint16_t index) {
    const Part& part = parts_[index];
    return std::holds_alternative<KernelNode>(graph.nodes[index]) && !part.fixed.cooperative &&
           part.fixed.cluster[0] == 0 && !early_starts_.StartsEarly(index);
  };
  for (const auto [first, second] : LineUp(graph, is_plain_kernel)) {
    RETURN_IF_ERROR(CU(cuGraphAddDependencies, graph_, &parts_[first].first, &parts_[second].first,
                       &kOnceStarted, 1));
  }
  return absl::OkStatus();
}

absl::Status CudaExecutable::AddBeacon(std::span<const CUgraphNode> leaves,
                                       std::span<const Node> nodes) {
  const Resources::OfDevice& device = resources_.devices[context_.place];
  beacon_ = device.beacons->Take();
  if (beacon_ == nullptr) return absl::OkStatus();
  beacon_runs_ = true;
  // Beside a neighbour that fills the chip, each kernel waits for its turn. One more must not
  // count for much.
  constexpr size_t kNodesAlwaysWorthABeacon = 4;
  const bool optional = nodes.size() < kNodesAlwaysWorthABeacon;
  // A disabled kernel would not wait by itself.
  const bool early =
      !optional && leaves.size() == 1 && LetsNextStartEarly(nodes.back()) && early_launch_;
  ASSIGN_OR_RETURN(CUgraphNode added,
                   AddKernel({.place = context_.place}, graph_, early ? leaves.first(0) : leaves,
                             device.builtins.Beacon(beacon_->arguments)));
  if (optional) optional_beacon_ = added;
  if (!early) return absl::OkStatus();
  return CU(cuGraphAddDependencies, graph_, leaves.data(), &added, &kEarlyEdge, 1);
}

absl::StatusOr<std::vector<CUgraphNode>> CudaExecutable::AddAll(const NodeGraph& source,
                                                                uint32_t begin, uint32_t end,
                                                                CUgraph graph, Place device) {
  const auto following = [&](uint32_t index) {
    const auto* loop = std::get_if<LoopNode>(&source.nodes[index]);
    return index + 1 + (loop != nullptr ? loop->body_nodes : 0);
  };
  std::vector<CUgraphNode> after;
  uint16_t previous = 0;
  for (uint32_t index = begin; index < end; previous = std::exchange(index, following(index))) {
    const Node& node = source.nodes[index];
    const std::span<const uint16_t> predecessors =
        serial_ ? std::span(&previous, index == begin ? 0 : 1)
                : source.topology.Predecessors(index);
    after.clear();
    // Oldest first, as a graph that is written by hand would list them.
    for (const uint16_t from : std::views::reverse(predecessors)) {
      after.push_back(parts_[from].last);
      parts_[from].has_successor = true;
    }
    Part& part = parts_[index];
    part.fixed = FixedPartOf(node);
    part.place = PlaceOf(node, device);
    part.as_kernel = graph != graph_ || light_;
    ContextOf(part).MakeCurrent();
    const NodeScope scope(source.names, index);
    const Position at{source, index, graph, after};
    RETURN_IF_ERROR(
        std::visit([&](const auto& added) { return this->Add(part, at, added); }, node));
    if (part.last == nullptr) part.last = part.first;
  }
  std::vector<CUgraphNode> leaves;
  for (uint32_t index = begin; index < end; index = following(index)) {
    if (!parts_[index].has_successor) leaves.push_back(parts_[index].last);
  }
  return leaves;
}

absl::Status CudaExecutable::Add(Part& part, const Position& at, const KernelNode& node) {
  if (part.place == kHost) return AddHostTask(part, at);
  const bool early = early_starts_.StartsEarly(at.index);
  ASSIGN_OR_RETURN(part.first, AddKernel(part, at.graph, early ? at.after.first(0) : at.after, node,
                                         early_starts_.GateOf(at.index)));
  if (early) {
    RETURN_IF_ERROR(
        CU(cuGraphAddDependencies, at.graph, at.after.data(), &part.first, &kEarlyEdge, 1));
  }
  if (ranks_.empty()) return absl::OkStatus();
  // In such a graph a kernel has not its stream's priority, but the lowest.
  const CUlaunchAttributeValue value{.priority = BandOf(part).PriorityOf(ranks_[at.index])};
  return CU(cuGraphKernelNodeSetAttribute, part.first, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
}

bool CudaExecutable::Update(const Part& part, const KernelNode& node) {
  if (part.unrolled_at != 0) {
    return loop_parts_[part.detail].unrolled->PatchKernel(executable_, part.unrolled_at - 1, node);
  }
  if (part.place == kHost) {
    host_parts_[part.detail].next.node = node;
    return true;
  }
  const auto index = static_cast<uint32_t>(&part - parts_.data());
  // Another would not wait for the one before it.
  if (early_starts_.StartsEarly(index) && !FunctionOf(*node.kernel).gated) return false;
  if (const std::optional<uint32_t> before = early_starts_.Note(index, node);
      before && !UpdateKernel(part, parts_[*before].first, early_starts_.NodeAt(*before),
                              early_starts_.GateOf(*before))) {
    return false;
  }
  return UpdateKernel(part, part.first, node, early_starts_.GateOf(index));
}

// In a loop's body, copies and fills are kernels. Driver 580 takes its own nodes there on the first
// device, but refuses some of them on another.
absl::Status CudaExecutable::Add(Part& part, const Position& at, const CopyNode& node) {
  if (part.as_kernel) return Add(part, at, BuiltinsOf(part).Copy(node));
  const CUDA_MEMCPY3D params = CopyParams(node);
  return CU(cuGraphAddMemcpyNode, &part.first, at.graph, at.after.data(), at.after.size(), &params,
            BandOf(part).context());
}

bool CudaExecutable::Update(const Part& part, const CopyNode& node) {
  // A kernel would hold SMs for as long as the link takes.
  constexpr uint64_t kLongTransferBytes = 1 << 20;
  if (light_ && node.from.place != node.to.place && node.bytes > kLongTransferBytes) return false;
  if (part.as_kernel) return Update(part, BuiltinsOf(part).Copy(node));
  const CUDA_MEMCPY3D params = CopyParams(node);
  return Api().cuGraphExecMemcpyNodeSetParams(executable_, part.first, &params,
                                              BandOf(part).context()) == CUDA_SUCCESS;
}

// Only a kernel can have a rank.
absl::Status CudaExecutable::Add(Part& part, const Position& at, const FillNode& node) {
  if (part.as_kernel || !ranks_.empty()) return Add(part, at, BuiltinsOf(part).Fill(node));
  const CUDA_MEMSET_NODE_PARAMS params = FillParams(node);
  return CU(cuGraphAddMemsetNode, &part.first, at.graph, at.after.data(), at.after.size(), &params,
            BandOf(part).context());
}

bool CudaExecutable::Update(const Part& part, const FillNode& node) {
  if (part.as_kernel || !ranks_.empty()) return Update(part, BuiltinsOf(part).Fill(node));
  const CUDA_MEMSET_NODE_PARAMS params = FillParams(node);
  return Api().cuGraphExecMemsetNodeSetParams(executable_, part.first, &params,
                                              BandOf(part).context()) == CUDA_SUCCESS;
}

absl::Status CudaExecutable::Add(Part& part, const Position& at, const StridedCopyNode& node) {
  return Add(part, at, BuiltinsOf(part).StridedCopy(node));
}

bool CudaExecutable::Update(const Part& part, const StridedCopyNode& node) {
  return Update(part, BuiltinsOf(part).StridedCopy(node));
}

absl::Status CudaExecutable::Add(Part& part, const Position& at, const EmptyNode& /*node*/) {
  return CU(cuGraphAddEmptyNode, &part.first, at.graph, at.after.data(), at.after.size());
}

bool CudaExecutable::Update(const Part& /*part*/, const EmptyNode& /*node*/) { return true; }

absl::Status CudaExecutable::Add(Part& part, const Position& at, const LoopNode& node) {
  const Band& band = BandOf(part);
  const Builtins& builtins = BuiltinsOf(part);
  LoopPart loop;
  RETURN_IF_ERROR(CU(cuGraphConditionalHandleCreate, &loop.handle, at.graph, band.context(), 0, 0));
  ASSIGN_OR_RETURN(part.first,
                   AddKernel(part, at.graph, at.after, builtins.EnterLoop(node, loop.handle)));

  CUgraphNodeParams params{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  params.conditional = {
      .handle = loop.handle, .type = CU_GRAPH_COND_TYPE_WHILE, .size = 1, .ctx = band.context()};
  RETURN_IF_ERROR(CU(cuGraphAddNode, &part.last, at.graph, &part.first, nullptr, 1, &params));
  CUgraph body = params.conditional.phGraph_out[0];
  const KernelNode end_round = builtins.EndRound(node, loop.handle);
  if (!serial_ && UnrolledBody::Suits(at.source, at.index)) {
    loop.unrolled = std::make_unique<UnrolledBody>(band, builtins.end_inner_round());
    RETURN_IF_ERROR(loop.unrolled->Build(early_launch_, at.source, at.index, end_round, body));
    for (uint32_t i = 1; i <= node.body_nodes; ++i) {
      parts_[at.index + i] = {.fixed = FixedPartOf(at.source.nodes[at.index + i]),
                              .detail = static_cast<uint16_t>(loop_parts_.size()),
                              .place = node.device,
                              .unrolled_at = static_cast<uint8_t>(i)};
    }
  } else {
    ASSIGN_OR_RETURN(
        const std::vector<CUgraphNode> leaves,
        AddAll(at.source, at.index + 1, at.index + 1 + node.body_nodes, body, node.device));
    ASSIGN_OR_RETURN(loop.end_round, AddKernel(part, body, leaves, end_round));
  }
  part.detail = loop_parts_.size();
  loop_parts_.push_back(std::move(loop));
  return absl::OkStatus();
}

bool CudaExecutable::Update(const Part& part, const LoopNode& node) {
  const LoopPart& loop = loop_parts_[part.detail];
  const Builtins& builtins = BuiltinsOf(part);
  const KernelNode end_round = builtins.EndRound(node, loop.handle);
  return UpdateKernel(part, part.first, builtins.EnterLoop(node, loop.handle)) &&
         (loop.unrolled != nullptr ? loop.unrolled->PatchLoop(executable_, node, end_round)
                                   : UpdateKernel(part, loop.end_round, end_round));
}

absl::Status CudaExecutable::Add(Part& part, const Position& at, const LibraryNode& node) {
  if (part.place == kHost) return AddHostTask(part, at);
  ASSIGN_OR_RETURN(const CapturedCall call, resources_.devices[part.place].algebra->Capture(node));
  // As if both calls had been captured from one stream.
  const std::span<const uint16_t> predecessors = at.source.topology.Predecessors(at.index);
  const bool follows_call = predecessors.size() == 1 &&
                            std::holds_alternative<LibraryNode>(at.source.nodes[predecessors[0]]);
  part.detail = library_parts_.size();
  LibraryChain& chain = library_parts_.emplace_back(BandOf(part));
  RETURN_IF_ERROR(
      chain.Build(call, at.graph, at.after,
                  {.rank = ranks_.empty() ? std::nullopt : std::optional(ranks_[at.index]),
                   .early_inside = simple_ && early_launch_,
                   .early_first = simple_ && early_launch_ && follows_call}));
  part.first = chain.first();
  part.last = chain.last();
  return absl::OkStatus();
}

bool CudaExecutable::Update(const Part& part, const LibraryNode& node) {
  if (part.place == kHost) {
    host_parts_[part.detail].next.node = node;
    return true;
  }
  const absl::StatusOr<CapturedCall> call = resources_.devices[part.place].algebra->Capture(node);
  return call.ok() && library_parts_[part.detail].Patch(executable_, *call);
}

absl::Status CudaExecutable::AddHostTask(Part& part, const Position& at) {
  ASSIGN_OR_RETURN(std::unique_ptr<HostTaskLine> line, HostTaskLine::Create(*resources_.host));
  context_.MakeCurrent();
  const CUDA_HOST_NODE_PARAMS start{HostTaskLine::StartNext, line.get()};
  RETURN_IF_ERROR(
      CU(cuGraphAddHostNode, &part.first, at.graph, at.after.data(), at.after.size(), &start));
  CUstreamBatchMemOpParams operation{};
  operation.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
  operation.waitValue.address = line->word();
  operation.waitValue.value = HostTaskLine::kDone;
  operation.waitValue.flags = CU_STREAM_WAIT_VALUE_EQ;
  const CUDA_BATCH_MEM_OP_NODE_PARAMS wait{BandOf(part).context(), 1, &operation};
  RETURN_IF_ERROR(CU(cuGraphAddBatchMemOpNode, &part.last, at.graph, &part.first, 1, &wait));
  part.detail = host_parts_.size();
  host_parts_.push_back(
      {std::move(line), {at.source.nodes[at.index], NameOf(at.source, at.index)}});
  return absl::OkStatus();
}

absl::StatusOr<CUgraphNode> CudaExecutable::AddKernel(const Part& part, CUgraph graph,
                                                      std::span<const CUgraphNode> after,
                                                      const KernelNode& node, uint64_t gate) const {
  ASSIGN_OR_RETURN(CUgraphNode added,
                   BandOf(part).AddKernel(graph, after, *KernelParams(node, gate).get()));
  const LaunchConfig config(node.shape, nullptr);
  for (const CUlaunchAttribute& attribute : config.attributes()) {
    RETURN_IF_ERROR(CU(cuGraphKernelNodeSetAttribute, added, attribute.id, &attribute.value));
  }
  return added;
}

bool CudaExecutable::UpdateKernel(const Part& part, CUgraphNode target, const KernelNode& node,
                                  uint64_t gate) {
  return BandOf(part).PatchKernel(executable_, target, *KernelParams(node, gate).get());
}

const Band& CudaExecutable::BandOf(const Part& part) const {
  return resources_.devices[ContextOf(part).place].bands[priority()];
}

const Context& CudaExecutable::ContextOf(const Part& part) const {
  return part.place == kHost ? context_ : resources_.devices[part.place].context;
}

const Builtins& CudaExecutable::BuiltinsOf(const Part& part) const {
  return resources_.devices[part.place].builtins;
}

}  // namespace stfd::cuda
