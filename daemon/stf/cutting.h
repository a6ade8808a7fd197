// A graph whose nodes all change at each launch starts sooner in short segments, because each is
// patched while the ones before it run.
#pragma once

#include <atomic>
#include <cstdint>

#include "daemon/ir/plan.h"
#include "daemon/ir/report.h"

namespace stfd {

inline constexpr uint32_t kCutSegmentNodes = 128;

// Segments run one after another. Whether that leaves the longest chain of nodes about as it was.
bool IsCheapCut(const Plan& whole, const Plan& cut);

// Learns from a program's launches whether its Plans should be cut.
class PatchingHabit {
 public:
  // From any thread.
  bool cuts() const { return cuts_.load(std::memory_order_relaxed); }
  // On the engine's thread, for each launch that has succeeded.
  void Note(const Report& report, CachePolicy policy);

 private:
  std::atomic<bool> cuts_ = false;
  bool pinned_ = false;    // Then its structure stays as it is.
  uint32_t contrary_ = 0;  // Launches in a row that speak for a change.
};

}  // namespace stfd
