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

namespace stfd {

// The two entry points of a generated module. Both take one struct of 8-byte words:
//
//   flat     count; then per argument, its address or its value
//   indexed  count; a parallel_for's begin[rank]; extent[rank]; then per argument, its value, or
//   its
//            address, a parallel_for's shape[its rank], and strides[its rank]
//
// A parallel_for has only the second.
inline constexpr const char* kFlatEntry = "stfd_flat";
inline constexpr const char* kIndexedEntry = "stfd_indexed";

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
  bool on_host = false;  // A patch cannot change this.

  bool operator==(const Location&) const = default;
};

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

using Node = std::variant<KernelNode, CopyNode, FillNode>;

// The edges of one graph. Nodes are numbered from 0, each after its predecessors.
class Topology {
 public:
  // Instantiating a much larger graph freezes the whole CUDA context.
  static constexpr uint32_t kMaxNodes = 1024;

  // Edges lead to the node that is added next.
  void AddEdgeFrom(uint16_t node) { predecessors_.push_back(node); }
  void AddNode() { starts_.push_back(static_cast<uint32_t>(predecessors_.size())); }

  uint32_t nodes() const { return static_cast<uint32_t>(starts_.size() - 1); }
  uint32_t edges() const { return starts_.back(); }
  std::span<const uint16_t> Predecessors(uint32_t node) const {
    return {predecessors_.data() + starts_[node], starts_[node + 1] - starts_[node]};
  }

 private:
  std::vector<uint32_t> starts_{0};
  std::vector<uint16_t> predecessors_;
};

}  // namespace stfd
