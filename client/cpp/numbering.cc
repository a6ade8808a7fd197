#include "client/cpp/numbering.h"

#include <sched.h>
#include <sys/eventfd.h>

namespace stfd::detail {

Numbering::Writer::Writer(Numbering& numbering) : numbering_(numbering) {
  State state = numbering.state_;
  while (true) {
    State next = state;
    if (++next.writers == 0) {
      sched_yield();
      state = numbering.state_;
    } else if (numbering.state_.compare_exchange_weak(state, next)) {
      return;
    }
  }
}

std::optional<Numbering::Reservation> Numbering::Writer::Reserve(uint32_t bytes) {
  State state = numbering_.state_;
  while (numbering_.HasRoom(state, bytes)) {
    State next = state;
    next.tail += bytes;
    ++next.sequence;
    if (numbering_.state_.compare_exchange_weak(state, next))
      return Reservation{numbering_.Widen(next), static_cast<uint32_t>(state.tail)};
  }
  return std::nullopt;
}

bool Numbering::HasRoom(State state, uint32_t bytes) {
  const auto end = static_cast<uint32_t>(state.tail + bytes);
  if (end - known_head_.load(std::memory_order_acquire) <= ring::kRecordAreaBytes) return true;
  const auto head = static_cast<uint32_t>(control_->head.load(std::memory_order_acquire));
  known_head_.store(head, std::memory_order_release);
  return end - head <= ring::kRecordAreaBytes;
}

uint64_t Numbering::Widen(State state) {
  constexpr int kHighBits = 64 - 20;
  const uint64_t recent = recent_sequence_.load(std::memory_order_relaxed);
  const int64_t ahead =
      static_cast<int64_t>((uint64_t{state.sequence} - recent) << kHighBits) >> kHighBits;
  recent_sequence_.store(recent + ahead, std::memory_order_relaxed);
  return recent + ahead;
}

void Numbering::Leave() {
  bool has_published = false;
  for (State state = state_;;) {
    // Only a single writer stores the tail, and so it never goes back.
    const uint64_t published = published_.load(std::memory_order_relaxed);
    const auto unpublished = static_cast<uint32_t>(state.tail - published);
    if (state.writers == 1 && unpublished > 0) {
      published_.store(published + unpublished, std::memory_order_relaxed);
      control_->tail.store(published + unpublished);
      has_published = true;
    }
    State next = state;
    --next.writers;
    if (state_.compare_exchange_strong(state, next)) break;
  }
  if (has_published && control_->engine_sleeping.load() != 0) eventfd_write(doorbell_, 1);
}

// Writers cannot follow each other without a gap for long: they run out of completions.
uint64_t Numbering::TakeNumber() {
  while (true) {
    AwaitPublishing();
    State state = state_;
    State next = state;
    ++next.sequence;
    next.writers = 1;
    if (state.writers > 0 || !state_.compare_exchange_weak(state, next)) continue;
    const uint64_t sequence = Widen(next);
    Leave();
    return sequence;
  }
}

void Numbering::AwaitPublishing() const {
  while (state_.load().writers > 0) sched_yield();
}

}  // namespace stfd::detail
