#pragma once

#include <chrono>
#include <cstdint>

namespace stfd {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::nanoseconds;

inline uint64_t Nanoseconds(Duration duration) {
  return duration.count() > 0 ? static_cast<uint64_t>(duration.count()) : 0;
}

}  // namespace stfd
