#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <utility>

#include "daemon/base/clock.h"
#include "posix/futex.h"

namespace stfd {

// Does short jobs for one other thread, in order. It polls while they keep coming, so handing one
// over takes no lock, allocation or system call.
template <typename Job>
class SideThread {
 public:
  static constexpr uint64_t kMaxJobs = 256;  // That have not ended.

  explicit SideThread(std::function<void(const Job&)> work)
      : work_(std::move(work)), thread_([this] { Work(); }) {}

  // Does the jobs that are left.
  ~SideThread() {
    stopping_ = true;
    Rouse();
    thread_.join();
  }

  // The job's number, counting from 1, or 0 if there is no room for it.
  uint64_t TryPost(const Job& job) {
    if (posted_ - seen_ended_ == kMaxJobs) seen_ended_ = ended_;
    if (posted_ - seen_ended_ == kMaxJobs) return 0;
    Slot& slot = slots_[++posted_ % kMaxJobs];
    slot.job = job;
    slot.number = posted_;
    Rouse();
    return posted_;
  }

  // From any thread: returns once that job has ended.
  void Await(uint64_t number) const {
    constexpr int kSpins = 256;
    for (int spin = 0; spin < kSpins && ended_ < number; ++spin) posix::CpuRelax();
    while (ended_ < number) std::this_thread::yield();
  }

 private:
  // A cache line each, so that a job costs one transfer.
  struct alignas(64) Slot {
    std::atomic<uint64_t> number = 0;
    Job job{};
  };

  void Rouse() {
    if (resting_ != 0 && resting_.exchange(0) != 0) posix::FutexWakeAll(resting_);
  }

  void Work() {
    for (uint64_t next = 1; AwaitPosting(next); ++next) {
      work_(slots_[next % kMaxJobs].job);
      ended_.store(next, std::memory_order_release);
    }
  }

  // False if it will never come.
  bool AwaitPosting(uint64_t number) {
    constexpr Duration kPollTime = std::chrono::microseconds(100);
    const auto posted = [&] { return slots_[number % kMaxJobs].number == number; };
    if (posted()) return true;
    for (const Instant start = Clock::now(); !posted() && !stopping_;) {
      if (Clock::now() - start < kPollTime) {
        posix::CpuRelax();
        continue;
      }
      resting_ = 1;
      if (!posted() && !stopping_) posix::FutexWait(resting_, 1, std::chrono::hours(1));
    }
    return posted();
  }

  std::array<Slot, kMaxJobs> slots_;  // In a circle.
  uint64_t posted_ = 0;
  uint64_t seen_ended_ = 0;  // Spares the poster most looks at `ended_`.
  alignas(64) std::atomic<uint64_t> ended_ = 0;
  alignas(64) std::atomic<uint32_t> resting_ = 0;  // The thread's futex.
  std::atomic<bool> stopping_ = false;
  const std::function<void(const Job&)> work_;
  std::thread thread_;
};

}  // namespace stfd
