// The only way to make a call that freezes the device's context: loading or unloading a module,
// closing memory, destroying an executable. Such a call waits for every running kernel and stalls
// all clients meanwhile, so it is made only while nothing runs.
#pragma once

#include <atomic>
#include <coroutine>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "daemon/base/clock.h"
#include "daemon/engine/event_loop.h"

namespace stfd {

class Maintenance {
 public:
  using Job = absl::AnyInvocable<void()>;

  // How long a job may wait for a busy device before launches are held back for it.
  enum class Urgency : uint8_t { kSomeoneWaits, kBackground };

  explicit Maintenance(EventLoop& loop) : loop_(loop) {}

  // `co_await maintenance.Run(...)`. `bytes` is the memory that the job gives back.
  auto Run(Urgency urgency, uint64_t bytes, Job job) {
    return Suspend([=, this, job = std::move(job)](std::coroutine_handle<> waiter) mutable {
      Add({std::move(job), waiter, bytes}, urgency);
    });
  }

  // From any thread.
  void Post(uint64_t bytes, Job job) {
    Add({std::move(job), nullptr, bytes}, Urgency::kBackground);
  }

  // Treats all that is queued as kSomeoneWaits.
  void Hurry() { hurry_ = true; }

  // `busy_since` is when the longest-running launch began; empty if the device is idle.
  void Poll(Instant now, std::optional<Instant> busy_since);

  // No launch may start while this is true.
  bool HoldsLaunches() const { return running_ || draining_since_.has_value(); }

  // Whether a new job would have to wait for a long launch.
  static bool Stalled(Instant now, std::optional<Instant> busy_since) {
    return busy_since && now - *busy_since > kLongLaunch;
  }

  size_t pending() const { return pending_; }

 private:
  static constexpr Duration kLongLaunch = std::chrono::milliseconds(10);

  struct Item {
    Job job;
    std::coroutine_handle<> waiter;
    uint64_t bytes = 0;
  };

  void Add(Item item, Urgency urgency);
  void ConsiderDraining(Instant now, Instant busy_since);
  Detached RunBatch();

  EventLoop& loop_;
  std::atomic<size_t> pending_ = 0;
  std::atomic<bool> hurry_ = false;

  std::mutex mutex_;
  std::deque<Item> queue_;
  uint64_t queued_bytes_ = 0;

  // The engine thread's.
  bool running_ = false;
  std::optional<Instant> waiting_since_;
  std::optional<Instant> draining_since_;
  Instant no_drain_before_;
};

}  // namespace stfd
