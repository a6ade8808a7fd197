#include "daemon/engine/crowd.h"

#include <sched.h>

#include <algorithm>
#include <thread>

#include "posix/futex.h"

namespace stfd {
namespace {

size_t UsableCores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set)
                                                      : std::thread::hardware_concurrency();
}

}  // namespace

ring::Waiting WaitingFor(size_t busy_clients, size_t cores) {
  constexpr size_t kCoresOfDaemon = 2;
  // With that many, each waits so long for its turn that waking up counts for little.
  if (busy_clients > std::clamp<size_t>(2 * cores, 8, 32)) return ring::Waiting::kSleep;
  return busy_clients + kCoresOfDaemon > cores ? ring::Waiting::kYield : ring::Waiting::kSpin;
}

Crowd::Crowd()
    : cores_(UsableCores()),
      waker_([](std::atomic<uint32_t>* futex) { posix::FutexWakeAll(*futex); }) {}

void Crowd::Wake(std::atomic<uint32_t>& futex) {
  if (waiting_ != ring::Waiting::kSleep || waker_.TryPost(&futex) == 0) posix::FutexWakeAll(futex);
}

}  // namespace stfd
