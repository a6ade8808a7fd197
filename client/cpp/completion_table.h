#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <optional>
#include <utility>

#include "client/cpp/pending.h"
#include "stfd/v1/ring.h"

namespace stfd::detail {

// Which launch has which of the ring's completions. Thread-safe, without a lock.
class CompletionTable {
 public:
  // Null if all are in use. Else it is the caller's until Hold or GiveBack.
  std::shared_ptr<Pending> Take() {
    for (size_t word = 0; word < taken_.size(); ++word) {
      for (uint64_t taken = taken_[word]; ~taken != 0;) {
        const int bit = std::countr_one(taken);
        if (taken_[word].compare_exchange_weak(taken, taken | uint64_t{1} << bit))
          return Renew(word * 64 + bit);
      }
    }
    return nullptr;
  }
  void GiveBack(uint16_t index) { taken_[index / 64] &= ~(uint64_t{1} << index % 64); }
  void Hold(const Pending& pending) { slots_[*pending.completion].sequence = pending.sequence; }

  // If so, only the engine can free one. Otherwise a thread is about to take or give one back.
  bool AreAllHeld() const {
    return std::ranges::all_of(slots_, [](const Slot& slot) {
      const uint64_t sequence = slot.sequence;
      return sequence != 0 && sequence != kBeingSettled;
    });
  }

  // Of the launch that holds it, or 0. If another thread is settling that, it waits for it.
  uint64_t HolderOf(uint16_t index) const {
    uint64_t sequence = 0;
    while ((sequence = slots_[index].sequence) == kBeingSettled) sched_yield();
    return sequence;
  }

  // Once it returns, `settle` has been called for that launch, by this thread or by another.
  template <typename Settler>
  void Settle(uint16_t index, uint64_t sequence, Settler settle) {
    Slot& slot = slots_[index];
    if (!slot.sequence.compare_exchange_strong(sequence, kBeingSettled)) {
      HolderOf(index);
      return;
    }
    settle(*slot.pending);
    slot.sequence.store(0, std::memory_order_release);
    GiveBack(index);
  }

 private:
  static constexpr uint64_t kBeingSettled = ~uint64_t{0};

  struct Slot {
    std::atomic<uint64_t> sequence = 0;
    // Both are used again once their futures are gone. A loop that assigns to one variable has two.
    std::shared_ptr<Pending> pending;
    std::shared_ptr<Pending> earlier;
  };

  std::shared_ptr<Pending> Renew(uint16_t index) {
    Slot& slot = slots_[index];
    if (slot.pending.use_count() != 1) std::swap(slot.pending, slot.earlier);
    if (slot.pending.use_count() == 1) {
      // Letting go of a copy orders this thread after the other owners, which use_count does not.
      std::shared_ptr(slot.pending).reset();
      std::destroy_at(slot.pending.get());
      std::construct_at(slot.pending.get());
    } else {
      slot.pending = std::make_shared<Pending>();
    }
    slot.pending->completion = index;
    return slot.pending;
  }

  std::array<std::atomic<uint64_t>, ring::kCompletions / 64> taken_{};
  std::array<Slot, ring::kCompletions> slots_;
};

}  // namespace stfd::detail
