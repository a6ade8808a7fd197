#include "daemon/engine/crowd.h"

#include <sched.h>

#include <algorithm>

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

Crowd::Crowd() : cores_(UsableCores()), waker_([this] { MakeCalls(); }) { Count(1); }

Crowd::~Crowd() {
  stopping_ = true;
  ++added_;
  Rouse();
  waker_.join();
}

void Crowd::Wake(std::atomic<uint32_t>& futex) {
  const uint32_t added = added_.load(std::memory_order_relaxed);
  if (waiting_ != ring::Waiting::kSleep || added - woken_ == futexes_.size())
    return posix::FutexWakeAll(futex);
  futexes_[added % futexes_.size()] = &futex;
  added_ = added + 1;
  Rouse();
}

void Crowd::Rouse() {
  if (resting_ != 0 && resting_.exchange(0) != 0) posix::FutexWakeAll(resting_);
}

void Crowd::MakeCalls() {
  constexpr Duration kPollTime = std::chrono::microseconds(100);
  for (uint32_t next = 0;; woken_.store(++next, std::memory_order_release)) {
    for (const Instant start = Clock::now(); added_ == next;) {
      if (Clock::now() - start < kPollTime) {
        posix::CpuRelax();
        continue;
      }
      resting_ = 1;
      if (added_ == next) posix::FutexWait(resting_, 1, std::chrono::hours(1));
    }
    if (stopping_) return;
    posix::FutexWakeAll(*futexes_[next % futexes_.size()]);
  }
}

}  // namespace stfd
