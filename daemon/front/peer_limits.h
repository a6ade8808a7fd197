#pragma once

#include <chrono>
#include <cstdint>

#include "daemon/base/clock.h"

namespace stfd {

// What every user's connections are held to.
struct PeerLimits {
  Duration hello_time = std::chrono::seconds(30);
  uint32_t per_second = 2000;  // New sessions, and as many admin calls.
};

// Set from the flags, before the front starts.
inline PeerLimits peer_limits;

}  // namespace stfd
