// Keeps many waiting clients from each burning a core, and the engine from being slowed by them.
#pragma once

#include <atomic>
#include <cstdint>

#include "daemon/base/clock.h"
#include "daemon/base/side_thread.h"
#include "stfd/v1/ring.h"

namespace stfd {

ring::Waiting WaitingFor(size_t busy_clients, size_t cores);

// Only the engine's thread calls it.
class Crowd {
 public:
  // How long after its last launch a client counts as busy.
  static constexpr Duration kBusyTime = std::chrono::milliseconds(20);

  Crowd();

  void Count(size_t busy_clients) { waiting_ = WaitingFor(busy_clients, cores_); }
  size_t cores() const { return cores_; }
  ring::Waiting waiting() const { return waiting_; }
  // Of one client. A large crowd's state does not stay in the CPU's cache from one turn to the
  // next.
  size_t commands_in_a_row() const { return waiting_ == ring::Waiting::kSleep ? 4 : 1; }

  // While clients are told to sleep, nearly every launch ends with this system call, so another
  // thread makes it. The word may be unmapped by then: the kernel only looks at its address.
  void Wake(std::atomic<uint32_t>& futex);

 private:
  const size_t cores_;
  ring::Waiting waiting_ = WaitingFor(1, cores_);
  SideThread<std::atomic<uint32_t>*> waker_;
};

}  // namespace stfd
