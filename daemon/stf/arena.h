// Hands out the offsets of one place's arena, while a Plan is made.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"

namespace stfd {

class Arena {
 public:
  static constexpr int64_t kAlignment = 256;
  // Those of the earlier blocks that had some of a range's bytes. See Touch.
  using Keys = absl::InlinedVector<uint32_t, 2>;
  using KeyTest = absl::FunctionRef<bool(uint32_t key)>;

  struct Range {
    int64_t offset = 0;
    int64_t size = 0;
    Keys after;
  };

  static int64_t Padded(int64_t bytes) {
    return (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  // Below `capacity`. Prefers free bytes whose keys are all `harmless`, then bytes that were never
  // used, then those that were freed longest ago.
  std::optional<Range> Take(int64_t bytes, int64_t capacity, KeyTest harmless);
  // Bytes that were never used.
  Range TakeFresh(int64_t bytes);
  void Give(Range range);
  // Forgets the keys that are not `pending`, and joins the neighbours that then have none.
  void Tidy(KeyTest pending);

  // The most that was ever needed.
  int64_t size() const { return top_; }
  // How many free ranges have been looked at for want of room.
  uint64_t effort() const { return effort_; }

 private:
  struct Free {
    int64_t size = 0;
    uint64_t freed_at = 0;
    Keys keys;
  };
  using FreeList = std::map<int64_t, Free>;

  FreeList::iterator FindHarmless(int64_t size, int64_t capacity, KeyTest harmless);
  FreeList::iterator FindOldest(int64_t size, int64_t capacity);
  Range Carve(FreeList::iterator first, int64_t size);

  FreeList free_;  // By offset.
  int64_t top_ = 0;
  uint64_t clock_ = 0;
  uint64_t effort_ = 0;
};

}  // namespace stfd
