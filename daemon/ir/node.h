// What a back end is asked to run. Nodes know nothing of views, access modes or clients.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "daemon/base/digest.h"
#include "daemon/ir/entries.h"
#include "daemon/ir/library_call.h"
#include "daemon/ir/types.h"
#include "daemon/ir/view.h"

namespace stfd {

// A kernel of a loaded module. It lives as long as the module.
struct Kernel {
  struct Parameter {
    uint32_t offset = 0;
    uint32_t bytes = 0;
  };

  std::string name;
  Digest id;  // Of the module's content and the name.
  std::vector<Parameter> parameters;
  void* handle = nullptr;  // The back end's.
  // Where its nodes run. On kHost, `handle` is a `void (*)(const void* arguments)`.
  Place place = 0;
};

struct LaunchShape {
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};
  uint32_t shared_bytes = 0;
  // A patch can change neither of these.
  std::array<uint32_t, 3> cluster{};  // Zeros for none.
  bool cooperative = false;

  bool operator==(const LaunchShape&) const = default;
};

// One launch among those that an algorithm takes. See PassArguments.
struct Pass {
  uint8_t entry = 0;
  LaunchShape shape;
  std::array<int64_t, kPassConstants> constants{};
};

struct KernelNode {
  const Kernel* kernel = nullptr;
  LaunchShape shape;
  absl::InlinedVector<uint64_t, 10> arguments;  // Bytes, at the offsets in `kernel->parameters`.

  bool operator==(const KernelNode&) const = default;
};

// An address for the driver. It may remember the allocation behind one, so a node is patched when
// that changes, even if the address does not.
struct Location {
  uint64_t address = 0;
  uint64_t allocation = 0;
  Place place = 0;  // A patch cannot change this.

  bool operator==(const Location&) const = default;
};

// At most one end is on the host. Two devices must be peers.
struct CopyNode {
  Location from;
  Location to;
  uint64_t bytes = 0;

  bool operator==(const CopyNode&) const = default;
};

struct FillNode {
  Location to;
  uint64_t count = 0;
  uint32_t value = 0;
  uint32_t element_bytes = 0;  // 1, 2 or 4. A patch cannot change it.

  bool operator==(const FillNode&) const = default;
};

// Copies elements by a kernel of the back end's own. Each end is in the memory of `device`, or in
// pinned host memory. A patch can change all but the device.
struct StridedCopyNode {
  uint64_t from = 0;
  uint64_t to = 0;
  Extents shape{};         // No extent is 0. The last axis is best the densest.
  Extents from_strides{};  // In elements.
  Extents to_strides{};
  uint8_t rank = 0;           // At least 1.
  uint8_t element_bytes = 0;  // 1, 2, 4 or 8.
  Place device = 0;

  bool operator==(const StridedCopyNode&) const = default;
};

// Only joins its edges.
struct EmptyNode {
  bool operator==(const EmptyNode&) const = default;
};

// What a loop adds to whenever it ends. In pinned host memory, and zeroed before the launch.
struct LoopTally {
  uint64_t rounds = 0;
  uint64_t reached_bound = 0;  // Set to 1 if it had a condition, and that still held.
};

// Runs the `body_nodes` nodes that follow it, which may be none, while rounds are left and the
// condition holds. Edges join only nodes of one body, or of none. The whole body is on `device`.
// A patch can change all but those two.
struct LoopNode {
  uint32_t body_nodes = 0;
  Place device = 0;
  uint8_t condition_bytes = 0;  // 1, 2, 4 or 8; or 0 for no condition.
  uint64_t condition = 0;       // Holds if not zero. On the device, or in pinned host memory.
  uint64_t max_rounds = 0;      // May be 0.
  uint64_t counter = 0;         // Eight bytes on the device, for the back end to use.
  uint64_t tally = 0;           // A LoopTally.
  // A uint64_t in pinned host memory. Once it is not zero, the loop ends within 256 rounds. One
  // that starts later has one round, because a Plan may count on that.
  uint64_t cancel = 0;

  bool operator==(const LoopNode&) const = default;
};

// A call that Machine::PrepareCall has accepted. Each address is in the memory of the call's place,
// or is 0 if the call has no use for it. A patch can change all but the call.
struct LibraryNode {
  LibraryCall call;
  uint64_t a = 0;
  uint64_t b = 0;
  uint64_t c = 0;
  uint64_t bias = 0;
  uint64_t workspace = 0;    // Aligned to 256 bytes. Nothing else uses it while the node runs.
  uint64_t violation = 0;    // Of a potrf, in pinned host memory. Written only on failure.
  uint64_t allocations = 0;  // Changes when one behind an address does. See Location.
  // The bits of doubles, so that a NaN equals itself.
  uint64_t alpha = 0;
  uint64_t beta = 0;

  bool operator==(const LibraryNode&) const = default;
};

using Node =
    std::variant<KernelNode, CopyNode, FillNode, StridedCopyNode, EmptyNode, LoopNode, LibraryNode>;

// The edges of one graph. Nodes are numbered from 0, each after its predecessors.
class Topology {
 public:
  // Instantiating a much larger graph freezes the whole CUDA context.
  static constexpr uint32_t kMaxNodes = 1024;
  // Counting each library node as all that it stands for.
  static constexpr uint32_t kMaxDriverNodes = 2048;

  // Edges lead to the node that is added next.
  void AddEdgeFrom(uint16_t node) { predecessors_.push_back(node); }
  void AddNode() { starts_.push_back(static_cast<uint32_t>(predecessors_.size())); }

  // Adds the nodes of `other` from `first` up to `end`, and the edges between those.
  void Append(const Topology& other, uint32_t first, uint32_t end) {
    const uint32_t base = nodes();
    for (uint32_t node = first; node < end; ++node) {
      for (const uint16_t from : other.Predecessors(node)) {
        if (from >= first) AddEdgeFrom(base + from - first);
      }
      AddNode();
    }
  }

  uint32_t nodes() const { return static_cast<uint32_t>(starts_.size() - 1); }
  uint32_t edges() const { return starts_.back(); }
  std::span<const uint16_t> Predecessors(uint32_t node) const {
    return {predecessors_.data() + starts_[node], starts_[node + 1] - starts_[node]};
  }

 private:
  std::vector<uint32_t> starts_{0};
  std::vector<uint16_t> predecessors_;
};

// One graph, as a back end gets it. Its nodes may be on any devices, and on the host.
struct NodeGraph {
  const Topology& topology;
  std::span<const Node> nodes;
  std::span<const std::string> names = {};  // By node, for a profiler. Empty if none listens.
  // Whether a kernel may start before the one before it has ended, and wait on the device.
  bool early_launch = true;
};

}  // namespace stfd
