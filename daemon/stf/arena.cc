#include "daemon/stf/arena.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace stfd {

std::optional<Arena::Range> Arena::Take(int64_t bytes, int64_t capacity, KeyTest harmless) {
  const int64_t size = Padded(bytes);
  auto first = FindHarmless(size, capacity, harmless);
  if (first == free_.end() && top_ + size <= capacity) return TakeFresh(size);
  if (first == free_.end()) first = FindOldest(size, capacity);
  if (first == free_.end()) return std::nullopt;
  return Carve(first, size);
}

Arena::Range Arena::TakeFresh(int64_t bytes) {
  const int64_t size = Padded(bytes);
  return {std::exchange(top_, top_ + size), size};
}

// The first of a run of neighbours that is long enough, or that can be made so at the top.
Arena::FreeList::iterator Arena::FindHarmless(int64_t size, int64_t capacity, KeyTest harmless) {
  constexpr int kPatience = 2048;  // Giving up only costs memory.
  auto first = free_.end();
  int64_t end = -1;
  int looked_at = 0;
  for (auto next = free_.begin(); next != free_.end() && looked_at++ < kPatience; ++next) {
    if (!std::ranges::all_of(next->second.keys, harmless)) continue;
    if (next->first != end) first = next;
    end = next->first + next->second.size;
    if (end - first->first >= size || (end == top_ && first->first + size <= capacity))
      return first;
  }
  return free_.end();
}

Arena::FreeList::iterator Arena::FindOldest(int64_t size, int64_t capacity) {
  auto best = free_.end();
  uint64_t best_age = ~uint64_t{0};
  for (auto first = free_.begin(); first != free_.end();) {
    uint64_t freed_at = 0;
    int64_t end = first->first;
    auto next = first;
    int64_t joined = 0;
    for (; next != free_.end() && next->first == end && end - first->first < size; ++next) {
      end += next->second.size;
      ++joined;
      ++effort_;
      freed_at = std::max(freed_at, next->second.freed_at);
    }
    if (end - first->first < size && (end != top_ || first->first + size > capacity)) {
      first = next;  // Later starts in this run are shorter still.
      continue;
    }
    if (freed_at < best_age) std::tie(best, best_age) = std::pair(first, freed_at);
    std::advance(first, 1 + joined / 8);  // Trying every start of a long run would be quadratic.
  }
  return best;
}

Arena::Range Arena::Carve(FreeList::iterator first, int64_t size) {
  Range range{first->first, size};
  const int64_t end = range.offset + size;
  for (auto next = first; next != free_.end() && next->first < end; next = free_.erase(next)) {
    Free& free = next->second;
    range.after.insert(range.after.end(), free.keys.begin(), free.keys.end());
    if (const int64_t left = next->first + free.size - end; left > 0) {
      free_.emplace(end, Free{left, free.freed_at, std::move(free.keys)});
    }
  }
  top_ = std::max(top_, end);
  return range;
}

void Arena::Give(Range range) {
  free_.emplace(range.offset, Free{range.size, ++clock_, std::move(range.after)});
}

void Arena::Tidy(KeyTest pending) {
  for (auto next = free_.begin(); next != free_.end(); ++next) {
    Keys& keys = next->second.keys;
    keys.erase(std::ranges::remove_if(keys, std::not_fn(pending)).begin(), keys.end());
    if (!keys.empty() || next == free_.begin()) continue;
    const auto before = std::prev(next);
    if (!before->second.keys.empty() || before->first + before->second.size != next->first)
      continue;
    before->second.size += next->second.size;
    free_.erase(std::exchange(next, before));
  }
}

}  // namespace stfd
