// The words of a PlanKey, and how two keys differ.
//
// For each segment: its number of nodes << 1 | needs_values, and then for each node a KeyNode, a
// library node's LibraryCall or a kernel's id, and its predecessors, four to a word. At the end,
// for each arena: kKeyArena | bytes << 8 | place.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/ir/plan.h"

namespace stfd {

struct KeyNode {
  Form form;
  Place place;
  uint16_t predecessors;
  uint32_t fixed;  // Whatever else a patch cannot change.
};

inline constexpr uint64_t kKeyArena = uint64_t{1} << 63;

// A key taken apart. It refers to the key's words.
class KeyParts {
 public:
  struct Difference {
    std::optional<uint32_t> node;
    std::string text;  // Calls this key's graph "here", and the other "there".
  };

  explicit KeyParts(const PlanKey& key);

  // Nodes and arenas that differ, or that only one has.
  uint64_t DistanceTo(const KeyParts& other) const;
  Difference FirstDifference(const KeyParts& other) const;

 private:
  struct Node {
    KeyNode head;
    std::span<const uint64_t> code;
    std::span<const uint64_t> edges;
    std::span<const uint64_t> all;
  };

  static std::string Describe(const Node& here, const Node& there);

  std::vector<Node> nodes_;
  std::array<uint64_t, kPlaces> arena_bytes_{};
};

}  // namespace stfd
