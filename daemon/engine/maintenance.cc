#include "daemon/engine/maintenance.h"

#include <algorithm>
#include <vector>

namespace stfd {
namespace {

using std::chrono::milliseconds;

constexpr Duration kUrgentAge = milliseconds(2);
constexpr Duration kBackgroundAge = milliseconds(250);
constexpr uint64_t kUrgentBytes = 256 << 20;
// After this long a batch lets waiting launches have a turn.
constexpr Duration kBatchTime = milliseconds(2);

}  // namespace

void Maintenance::Add(Item item, Urgency urgency) {
  {
    const std::scoped_lock lock(mutex_);
    queued_bytes_ += item.bytes;
    if (urgency == Urgency::kSomeoneWaits || queued_bytes_ > kUrgentBytes) hurry_ = true;
    queue_.push_back(std::move(item));
    ++pending_;
  }
  loop_.Wake();
}

void Maintenance::Poll(Instant now, std::optional<Instant> busy_since) {
  if (running_ || pending_ == 0) return;
  if (busy_since) return ConsiderDraining(now, *busy_since);
  waiting_since_.reset();
  draining_since_.reset();
  RunBatch();
}

void Maintenance::ConsiderDraining(Instant now, Instant busy_since) {
  if (!waiting_since_) waiting_since_ = now;
  const Duration age = now - *waiting_since_;
  // What counts as long grows with the wait, or a stream of longish launches would starve the jobs.
  // A launch that was running when they came always counts.
  const bool long_launch = now - busy_since > std::max(kLongLaunch, age / 8);
  if (draining_since_ && long_launch) {
    no_drain_before_ = now + 4 * (now - *draining_since_);
    draining_since_.reset();
  }
  if (!draining_since_ && !long_launch && now >= no_drain_before_ &&
      age >= (hurry_ ? kUrgentAge : kBackgroundAge)) {
    draining_since_ = now;
  }
}

Detached Maintenance::RunBatch() {
  running_ = true;
  std::vector<std::coroutine_handle<>> waiters;
  size_t finished = 0;
  co_await loop_.OnWorker([&] {
    const Instant deadline = Clock::now() + kBatchTime;
    std::unique_lock lock(mutex_);
    while (!queue_.empty() && (finished == 0 || Clock::now() < deadline)) {
      Item item = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= item.bytes;
      lock.unlock();
      item.job();
      item.job = nullptr;
      if (item.waiter) waiters.push_back(item.waiter);
      ++finished;
      lock.lock();
    }
    if (queue_.empty()) hurry_ = false;
  });
  running_ = false;
  pending_ -= finished;
  for (const std::coroutine_handle<> waiter : waiters) waiter.resume();
}

}  // namespace stfd
