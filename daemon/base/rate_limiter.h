#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "daemon/base/clock.h"

namespace stfd {

// Admits one event per `interval` in the long run, and `burst` of them after a pause. Thread-safe.
class RateLimiter {
 public:
  RateLimiter(Duration interval, uint32_t burst) : interval_(interval), credit_(interval * burst) {}

  // For what a user can do again and again to the front.
  static RateLimiter PerSecond(uint32_t rate) {
    constexpr uint32_t kBurstSeconds = 5;
    return {Duration(std::chrono::seconds(1)) / rate, kBurstSeconds * rate};
  }
  // For lines of the log that a user can cause, or that come again and again.
  static RateLimiter ForLog() { return {std::chrono::minutes(1), 10}; }

  // An event that is refused costs nothing, so retrying does not put off the next admission.
  bool Admit(Instant now = Clock::now()) {
    const std::scoped_lock lock(mutex_);
    const Instant paid_until = std::max(paid_until_, now) + interval_;
    if (paid_until > now + credit_) return false;
    paid_until_ = paid_until;
    return true;
  }

 private:
  const Duration interval_;
  const Duration credit_;
  std::mutex mutex_;
  Instant paid_until_;
};

}  // namespace stfd
