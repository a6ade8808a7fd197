#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/base/clock.h"

namespace stfd {

// Decides when the engine takes a second core for its launches: while it nears what one thread can
// make, and as long as that does no harm.
class Hurry {
 public:
  // Every few milliseconds. `commands` are all that have been admitted so far.
  void Update(size_t busy_clients, size_t cores, uint64_t commands, Instant now);
  bool on() const { return on_; }

 private:
  bool on_ = false;
  Instant measured_;
  uint64_t commands_ = 0;   // By then.
  double rate_before_ = 0;  // A second, just before it came on.
  Instant next_pause_;      // To measure that again, since the load changes.
  Instant next_try_;
};

}  // namespace stfd
