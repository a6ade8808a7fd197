#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "stfd/v1/ring.h"

namespace stfd::detail {

// Gives a session's commands their numbers, and its records their places in the ring, without a
// lock. Threads write their records side by side, and the last to leave publishes them all.
class Numbering {
 public:
  struct Reservation {
    uint64_t sequence = 0;
    uint32_t offset = 0;  // In bytes from the first record ever, wrapping around.
  };

  // Nothing is published while one exists, so it must not wait for the engine.
  class Writer {
   public:
    explicit Writer(Numbering& numbering);
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer() { numbering_.Leave(); }

    // Empty if the ring has no room.
    std::optional<Reservation> Reserve(uint32_t bytes);

   private:
    Numbering& numbering_;
  };

  // Before other threads use it.
  void UseRing(ring::Control& control, int doorbell) {
    control_ = &control;
    doorbell_ = doorbell;
  }

  // For a command that goes over gRPC. All records with lower numbers have been published.
  uint64_t TakeNumber();
  // Until those that have been reserved so far are.
  void AwaitPublishing() const;

 private:
  struct State {
    uint64_t tail : 32;
    uint64_t sequence : 20;  // The low bits of the last one.
    uint64_t writers : 12;
  };
  static_assert(std::atomic<State>::is_always_lock_free);

  // Only for a writer, during whose time few numbers can be given.
  uint64_t Widen(State state);
  bool HasRoom(State state, uint32_t bytes);
  void Leave();

  std::atomic<State> state_{};
  std::atomic<uint64_t> recent_sequence_ = 0;
  std::atomic<uint64_t> published_ = 0;
  std::atomic<uint32_t> known_head_ = 0;  // Saves reading the engine's cache line at every launch.
  ring::Control* control_ = nullptr;
  int doorbell_ = -1;
};

}  // namespace stfd::detail
