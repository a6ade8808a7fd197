#include "daemon/device/host/rules.h"

#include <bit>
#include <utility>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/device/host_algebra.h"
#include "daemon/device/matrix_problem.h"

namespace stfd::host {
namespace {

absl::Status CheckElement(const char* what, uint64_t address, uint32_t bytes, uint32_t max_bytes) {
  if (std::has_single_bit(bytes) && bytes <= max_bytes && address % bytes == 0) {
    return absl::OkStatus();
  }
  return Invalid(what, " is not an aligned element of 1 to ", max_bytes, " bytes");
}

// Whether the node may be in the body of a loop on the device.
bool StaysOn(Place device, const KernelNode& node) { return node.kernel->place == device; }
bool StaysOn(Place device, const Location& end) {
  return end.place == device || end.place == kHost;
}
bool StaysOn(Place device, const CopyNode& node) {
  return StaysOn(device, node.from) && StaysOn(device, node.to);
}
bool StaysOn(Place device, const FillNode& node) { return StaysOn(device, node.to); }
bool StaysOn(Place device, const StridedCopyNode& node) { return node.device == device; }
bool StaysOn(Place /*device*/, const EmptyNode& /*node*/) { return true; }
bool StaysOn(Place device, const LoopNode& node) { return node.device == device; }
bool StaysOn(Place device, const LibraryNode& node) { return node.call.place == device; }

}  // namespace

absl::Status Rules::NotePrepared(const LibraryCall& call) {
  if (call.place != kHost) RETURN_IF_ERROR(CheckDevice(call.place));
  const std::scoped_lock lock(mutex_);
  if (prepared_.size() < kMaxPrepared) prepared_.insert(call);
  return absl::OkStatus();
}

absl::Status Rules::CheckGraph(const NodeGraph& graph) const {
  struct Body {
    size_t begin;
    size_t end;
    Place device;
  };
  std::vector<Body> open{{0, graph.nodes.size(), kHost}};
  std::vector<size_t> body_of(graph.nodes.size());  // Its `begin`.
  for (uint32_t index = 0; index < graph.nodes.size(); ++index) {
    while (index == open.back().end) open.pop_back();
    const Body body = open.back();
    const Node& node = graph.nodes[index];
    RETURN_IF_ERROR(CheckNode(node));
    if (open.size() > 1 &&
        !std::visit([&](const auto& inner) { return StaysOn(body.device, inner); }, node)) {
      return Invalid("node ", index, " leaves its loop's place, ", DescribePlace(body.device));
    }
    body_of[index] = body.begin;
    for (const uint16_t from : graph.topology.Predecessors(index)) {
      if (from >= index || body_of[from] != body.begin) {
        return Invalid("the edge from node ", from, " to node ", index,
                       " leads backwards, or into or out of a loop");
      }
    }
    if (const auto* loop = std::get_if<LoopNode>(&node)) {
      RETURN_IF_ERROR(CheckLimit("nested loops", open.size(), limits::kLoopDepth));
      open.push_back({index + 1, size_t{index} + 1 + loop->body_nodes, loop->device});
      if (open.back().end > body.end) return Invalid("the body of node ", index, " is cut short");
    }
  }
  return absl::OkStatus();
}

absl::Status Rules::CheckNode(const Node& node) const {
  return std::visit([this](const auto& checked) { return this->Check(checked); }, node);
}

absl::Status Rules::Check(const KernelNode& node) const {
  return node.kernel->place == kHost ? absl::OkStatus() : CheckDevice(node.kernel->place);
}

absl::Status Rules::Check(const CopyNode& node) const {
  const Place from = node.from.place;
  const Place to = node.to.place;
  if (from == kHost && to == kHost) return Invalid("a copy has both ends on the host");
  if (from != to && from != kHost && to != kHost && !peers_) {
    return Invalid(DescribePlace(from), " and ", DescribePlace(to), " are not peers");
  }
  RETURN_IF_ERROR(CheckRange("a copy's source", from, node.from.address, node.bytes));
  return CheckRange("a copy's destination", to, node.to.address, node.bytes);
}

absl::Status Rules::Check(const FillNode& node) const {
  RETURN_IF_ERROR(CheckElement("a fill's start", node.to.address, node.element_bytes, 4));
  return CheckRange("a fill", node.to.place, node.to.address, node.count * node.element_bytes);
}

absl::Status Rules::Check(const StridedCopyNode& node) const {
  constexpr const char* kWhat = "an end of a strided copy";
  RETURN_IF_ERROR(CheckDevice(node.device));
  if (node.rank == 0 || node.rank > limits::kRank) {
    return Invalid("a strided copy has rank ", int{node.rank});
  }
  for (const auto& [address, strides] :
       {std::pair(node.from, node.from_strides), std::pair(node.to, node.to_strides)}) {
    RETURN_IF_ERROR(CheckElement(kWhat, address, node.element_bytes, 8));
    int64_t lowest = 0;
    int64_t highest = 0;
    for (size_t axis = 0; axis < node.rank; ++axis) {
      if (node.shape[axis] <= 0) return Invalid("a strided copy is empty");
      (strides[axis] < 0 ? lowest : highest) += (node.shape[axis] - 1) * strides[axis];
    }
    RETURN_IF_ERROR(CheckReach(kWhat, node.device, address + lowest * node.element_bytes,
                               (highest - lowest + 1) * node.element_bytes));
  }
  return absl::OkStatus();
}

absl::Status Rules::Check(const EmptyNode& /*node*/) { return absl::OkStatus(); }

absl::Status Rules::Check(const LoopNode& node) const {
  RETURN_IF_ERROR(CheckDevice(node.device));
  if (node.condition_bytes != 0) {
    constexpr const char* kWhat = "a loop's condition";
    RETURN_IF_ERROR(CheckElement(kWhat, node.condition, node.condition_bytes, 8));
    RETURN_IF_ERROR(CheckReach(kWhat, node.device, node.condition, node.condition_bytes));
  }
  RETURN_IF_ERROR(CheckElement("a word of a loop", node.counter | node.tally | node.cancel, 8, 8));
  RETURN_IF_ERROR(CheckRange("a loop's counter", node.device, node.counter, sizeof(uint64_t)));
  RETURN_IF_ERROR(CheckRange("a loop's tally", kHost, node.tally, sizeof(LoopTally)));
  return CheckRange("a loop's cancel word", kHost, node.cancel, sizeof(uint64_t));
}

absl::Status Rules::Check(const LibraryNode& node) const {
  const LibraryCall& call = node.call;
  if (!IsPrepared(call)) return Invalid("a call of ", NameOf(call.routine), " was not prepared");
  const auto check = [&](const char* what, Place place, uint64_t address, uint64_t bytes,
                         uint32_t alignment) {
    if (bytes == 0) return absl::OkStatus();
    if (address % alignment != 0) return Invalid(what, " is not aligned to ", alignment, " bytes");
    return CheckRange(what, place, address, bytes);
  };
  const MatrixProblem problem = MatrixProblem::Of(node);
  for (const Matrix& matrix : {problem.a, problem.b, problem.c, problem.bias}) {
    RETURN_IF_ERROR(check("a matrix", call.place, matrix.address, matrix.SpannedBytes(call.batch),
                          matrix.layout.alignment));
  }
  RETURN_IF_ERROR(check("a workspace", call.place, node.workspace, HostWorkspaceBytes(call), 256));
  return check("a violation", kHost, node.violation,
               call.routine == Routine::kPotrf ? sizeof(Violation) : 0, alignof(Violation));
}

bool Rules::IsPrepared(const LibraryCall& call) const {
  const std::scoped_lock lock(mutex_);
  return prepared_.size() == kMaxPrepared || prepared_.contains(call);
}

absl::Status Rules::CheckDevice(Place place) const {
  return place < devices_ ? absl::OkStatus() : Invalid(DescribePlace(place), " is no device here");
}

absl::Status Rules::CheckRange(const char* what, Place place, uint64_t address,
                               uint64_t bytes) const {
  if (bytes == 0) return Invalid(what, " is empty");
  if (addresses_.Holds(place, address, bytes)) return absl::OkStatus();
  return Invalid(what, " is not in the ", place == kHost ? "pinned " : "", "memory of ",
                 DescribePlace(place));
}

absl::Status Rules::CheckReach(const char* what, Place device, uint64_t address,
                               uint64_t bytes) const {
  if (addresses_.Holds(kHost, address, bytes)) return absl::OkStatus();
  return CheckRange(what, device, address, bytes);
}

}  // namespace stfd::host
