#include "daemon/stf/dependencies.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace stfd {

int NodeSet::Highest(const NodeSet& excluded, uint32_t last) const {
  for (int i = static_cast<int>(std::min(last, Topology::kMaxNodes - 1) / 64); i >= 0; --i) {
    if (const uint64_t left = words_[i] & ~excluded.words_[i]; left != 0) {
      return i * 64 + 63 - std::countl_zero(left);
    }
  }
  return -1;
}

OverlapIndex::OverlapIndex(const Aliases& aliases) : pairs_(aliases.overlaps) {
  if (pairs_.empty()) return;
  starts_.resize(aliases.group.size() + 1);
  for (const auto& pair : pairs_) ++starts_[pair.first + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

void DependencyFinder::Clear() {
  for (const History& history : histories_) history_of_[history.key] = kUntouched;
  histories_.clear();
  awaited_.clear();
  ancestors_.clear();
}

template <typename AddEdge>
NodeSet DependencyFinder::Reduce(std::span<const Touch> touches, AddEdge add_edge) const {
  NodeSet hazards;
  for (const Touch& touch : touches) Collect(touch, hazards);
  NodeSet ancestors;
  NodeSet joined;
  const NodeSet& done = reduces_ ? ancestors : joined;
  for (int from = hazards.Highest(done, ancestors_.size()); from >= 0;
       from = hazards.Highest(done, from)) {
    joined.Add(from);
    add_edge(static_cast<uint16_t>(from));
    ancestors.Add(ancestors_[from]);
    ancestors.Add(from);
  }
  return ancestors;
}

void DependencyFinder::AddNode(std::span<const Touch> touches, Topology& topology) {
  const uint32_t node = topology.nodes();
  ancestors_.resize(node);  // The bodies of loops are numbered too, but never seen here.
  ancestors_.push_back(Reduce(touches, [&](uint16_t from) { topology.AddEdgeFrom(from); }));
  for (const Touch& touch : touches) Record(touch, node);
  topology.AddNode();
}

NodeSet DependencyFinder::Ancestors(std::span<const Touch> touches) const {
  return Reduce(touches, [](uint16_t /*from*/) {});
}

bool DependencyFinder::Covers(const NodeSet& ancestors, uint32_t key) const {
  const History* history = HistoryOf(key);
  if (history == nullptr) return true;
  if (history->writer >= 0 && !ancestors.Contains(history->writer)) return false;
  return !history->read || history->readers.Highest(ancestors, ancestors_.size()) < 0;
}

std::vector<Touch> DependencyFinder::Summary() const {
  std::vector<Touch> touches;
  touches.reserve(awaited_.size() + histories_.size());
  for (const uint32_t key : awaited_) touches.push_back({key, Touch::Kind::kAfter});
  for (const History& history : histories_) {
    touches.push_back(
        {history.key, history.writer >= 0 ? Touch::Kind::kWrite : Touch::Kind::kRead});
  }
  return touches;
}

void DependencyFinder::Collect(const Touch& touch, NodeSet& hazards) const {
  const auto add = [&](uint32_t key) {
    const History* history = HistoryOf(key);
    if (history == nullptr) return;
    if (history->writer >= 0) hazards.Add(history->writer);
    if (touch.kind != Touch::Kind::kRead && history->read) hazards.Add(history->readers);
  };
  add(touch.key);
  const OverlapIndex::Pairs overlaps = overlaps_->Of(touch.key);
  // A whole matrix may overlap far more tiles than one graph has touched.
  constexpr size_t kSearchCost = 16;
  if (overlaps.size() <= kSearchCost * histories_.size()) {
    for (const auto& pair : overlaps) add(pair.second);
    return;
  }
  for (const History& history : histories_) {
    if (std::ranges::binary_search(overlaps, std::pair(touch.key, history.key))) add(history.key);
  }
}

void DependencyFinder::Record(const Touch& touch, uint32_t node) {
  if (touch.kind == Touch::Kind::kAfter) return awaited_.push_back(touch.key);
  if (touch.key >= history_of_.size()) history_of_.resize(2 * size_t{touch.key} + 1, kUntouched);
  if (history_of_[touch.key] == kUntouched) {
    history_of_[touch.key] = static_cast<uint32_t>(histories_.size());
    histories_.push_back({.key = touch.key});
  }
  History& history = histories_[history_of_[touch.key]];
  if (touch.kind == Touch::Kind::kWrite) {
    history = {.key = touch.key, .writer = static_cast<int>(node)};
  } else {
    history.read = true;
    history.readers.Add(node);
  }
}

}  // namespace stfd
