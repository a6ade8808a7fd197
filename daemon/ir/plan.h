#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "daemon/ir/node.h"

namespace stfd {

// What a task becomes under one launch's bindings.
enum class Form : uint8_t {
  kNothing,  // It has no elements.
  kUserKernel,
  kFlatKernel,
  kIndexedKernel,
  kFill,
  kCopyDeviceToDevice,
  kCopyDeviceToHost,
  kCopyHostToDevice,
};

// All about a Plan that a patch cannot change. Plans with equal keys can share an executable.
struct PlanKey {
  uint64_t hash = 0;
  std::vector<uint64_t> words;

  bool operator==(const PlanKey&) const = default;
};

// A Program lowered to nodes and edges, for all bindings of one signature. Immutable.
struct Plan {
  // With the bindings, all that is needed to make a node.
  struct Recipe {
    uint32_t task = 0;
    Form form = Form::kNothing;
  };

  std::vector<Recipe> nodes;
  // They run one after another. Segment s starts at node s * Topology::kMaxNodes.
  std::vector<Topology> segments;
  uint32_t edges = 0;  // With one between neighbouring segments.
  std::shared_ptr<const PlanKey> key;
  uint64_t argument_bytes = 0;  // Of all kernel nodes.

  // The nodes that a slot's value goes into: users[user_starts[slot] .. user_starts[slot + 1]].
  std::vector<uint32_t> user_starts;
  std::vector<uint32_t> users;

  std::span<const uint32_t> UsersOf(uint32_t slot) const {
    return {users.data() + user_starts[slot], user_starts[slot + 1] - user_starts[slot]};
  }
};

}  // namespace stfd
