#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace stfd {

// Issues the ids of one run of the daemon. None comes twice, and they are shuffled, so that the
// gap between two of a user's ids does not count what others have made. Thread-safe.
class Ids {
 public:
  Ids();

  uint32_t epoch() const { return epoch_; }
  uint64_t Next();

 private:
  uint32_t epoch_ = 0;
  std::array<uint64_t, 8> round_keys_{};
  std::atomic<uint64_t> issued_ = 0;
};

}  // namespace stfd
