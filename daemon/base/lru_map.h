#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace stfd {

// A map that forgets its least recently used entries once their total cost passes a limit.
template <typename Key, typename Value>
class LruMap {
 public:
  explicit LruMap(size_t max_cost) : max_cost_(max_cost) {}

  // Counts as a use. Null if absent.
  Value* Find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    order_.splice(order_.end(), order_, found->second);
    return &found->second->value;
  }

  void Put(const Key& key, Value value, size_t cost = 1) {
    Erase(key);
    if (cost > max_cost_) return;
    index_[key] = order_.insert(order_.end(), Entry{key, std::move(value), cost});
    cost_ += cost;
    SetMaxCost(max_cost_);
  }

  // For a value that has grown. It searches all entries, and does nothing if none has that value.
  void AddCost(const Value& value, size_t more) {
    const auto found = std::ranges::find(order_, value, &Entry::value);
    if (found == order_.end()) return;
    found->cost += more;
    cost_ += more;
    SetMaxCost(max_cost_);
  }

  void SetMaxCost(size_t max_cost) {
    max_cost_ = max_cost;
    while (cost_ > max_cost_) Erase(order_.front().key);
  }

  void Erase(const Key& key) {
    const auto found = index_.extract(key);
    if (found.empty()) return;
    cost_ -= found.mapped()->cost;
    order_.erase(found.mapped());
  }

 private:
  struct Entry {
    Key key;
    Value value;
    size_t cost;
  };

  size_t max_cost_;
  size_t cost_ = 0;
  std::list<Entry> order_;  // Least recently used first.
  absl::flat_hash_map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace stfd
