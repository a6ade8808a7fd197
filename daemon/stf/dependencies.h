// Infers the edges of one graph from what its nodes touch.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "daemon/ir/node.h"
#include "daemon/stf/aliases.h"

namespace stfd {

// What a node does to something that orders nodes. Keys are the groups of Aliases, and after those
// whatever else a Plan needs, such as blocks of an arena.
struct Touch {
  enum class Kind : uint8_t {
    kRead,
    kWrite,
    kAfter,  // Waits as a write does, but nothing waits for it.
  };

  uint32_t key = 0;
  Kind kind = Kind::kRead;

  static Touch Of(uint32_t key, Access access) {
    return {key, Writes(access) ? Kind::kWrite : Kind::kRead};
  }
};

// A set of the nodes of one graph.
class NodeSet {
 public:
  void Add(uint32_t node) { words_[node / 64] |= uint64_t{1} << (node % 64); }
  void Add(const NodeSet& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
  }
  bool Contains(uint32_t node) const { return (words_[node / 64] >> (node % 64) & 1) != 0; }
  // The highest node up to `last` that is in this set and not in `excluded`, or -1.
  int Highest(const NodeSet& excluded, uint32_t last) const;

 private:
  std::array<uint64_t, Topology::kMaxNodes / 64> words_{};
};

// Aliases::overlaps by group. It points into the Aliases.
class OverlapIndex {
 public:
  using Pairs = std::span<const std::pair<uint32_t, uint32_t>>;

  explicit OverlapIndex(const Aliases& aliases);

  // Each pair is (key, a group that overlaps it).
  Pairs Of(uint32_t key) const {
    if (key + 1 >= starts_.size()) return {};
    return pairs_.subspan(starts_[key], starts_[key + 1] - starts_[key]);
  }

 private:
  Pairs pairs_;
  std::vector<uint32_t> starts_;
};

class DependencyFinder {
 public:
  // With `reduces`, a node gets no edge that others imply.
  DependencyFinder(const OverlapIndex& overlaps, bool reduces)
      : overlaps_(&overlaps), reduces_(reduces) {}

  // Forgets all nodes, to start another graph.
  void Clear();
  void AddNode(std::span<const Touch> touches, Topology& topology);

  // All the nodes that a new one with these touches would come after.
  NodeSet Ancestors(std::span<const Touch> touches) const;
  bool Touched(uint32_t key) const { return HistoryOf(key) != nullptr; }
  // Whether all nodes that touched the key are in the set, or come before one that is.
  bool Covers(const NodeSet& ancestors, uint32_t key) const;
  // What the graph as a whole does, for a loop around it.
  std::vector<Touch> Summary() const;

 private:
  static constexpr uint32_t kUntouched = ~0U;

  // What this graph has done to a key so far.
  struct History {
    uint32_t key = 0;
    int writer = -1;
    bool read = false;
    NodeSet readers;  // Since the writer.
  };

  const History* HistoryOf(uint32_t key) const {
    return key < history_of_.size() && history_of_[key] != kUntouched
               ? &histories_[history_of_[key]]
               : nullptr;
  }
  void Collect(const Touch& touch, NodeSet& hazards) const;
  void Record(const Touch& touch, uint32_t node);
  template <typename AddEdge>
  NodeSet Reduce(std::span<const Touch> touches, AddEdge add_edge) const;

  const OverlapIndex* overlaps_;
  bool reduces_;
  std::vector<History> histories_;
  std::vector<uint32_t> history_of_;  // By key.
  std::vector<uint32_t> awaited_;     // The keys of kAfter touches.
  std::vector<NodeSet> ancestors_;    // By node.
};

}  // namespace stfd
