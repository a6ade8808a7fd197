#include "daemon/engine/crowd.h"

#include <sched.h>

#include <algorithm>
#include <thread>
#include <utility>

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

bool NeedsSecondThread(size_t busy_clients, size_t cores, double commands_per_second) {
  // Fewer clients leave the engine gaps, and would only wait for the handover.
  constexpr size_t kManyClients = 4;
  constexpr double kHighRate = 100'000;
  constexpr size_t kCoresBesideSleepers = 8;
  if (busy_clients < kManyClients || commands_per_second < kHighRate) return false;
  const ring::Waiting waiting = WaitingFor(busy_clients, cores);
  return waiting == ring::Waiting::kSpin ||
         (waiting == ring::Waiting::kSleep && cores >= kCoresBesideSleepers);
}

Crowd::Crowd()
    : cores_(UsableCores()),
      waker_([](std::atomic<uint32_t>* futex) { posix::FutexWakeAll(*futex); }) {}

void Crowd::Count(size_t busy_clients, uint64_t commands, Instant now) {
  const std::chrono::duration<double> time = now - std::exchange(counted_, now);
  const auto since = static_cast<double>(commands - std::exchange(commands_, commands));
  waiting_ = WaitingFor(busy_clients, cores_);
  needs_second_thread_ = NeedsSecondThread(busy_clients, cores_, since / time.count());
}

void Crowd::Wake(std::atomic<uint32_t>& futex) {
  if (waiting_ != ring::Waiting::kSleep || waker_.TryPost(&futex) == 0) posix::FutexWakeAll(futex);
}

}  // namespace stfd
