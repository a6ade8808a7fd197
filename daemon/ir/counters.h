#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "daemon/ir/report.h"

namespace stfd {

// Totals over some launches.
struct Counters {
  std::array<uint64_t, static_cast<size_t>(CacheOutcome::kBypassed) + 1> outcomes{};
  std::array<uint64_t, kCacheReasons> reasons{};
  uint64_t evictions = 0;
  uint64_t nodes_patched = 0;
  Duration queued{};
  Duration building{};
  Duration running{};
  Duration saved{};

  void Add(const Report& report) {
    ++outcomes[static_cast<size_t>(report.outcome)];
    ++reasons[static_cast<size_t>(report.reason)];
    evictions += report.evictions;
    nodes_patched += report.nodes_patched;
    queued += report.queued;
    building += report.building;
    running += report.running;
    saved += report.saved;
  }

  void Add(const Counters& more) {
    for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i] += more.outcomes[i];
    for (size_t i = 0; i < reasons.size(); ++i) reasons[i] += more.reasons[i];
    evictions += more.evictions;
    nodes_patched += more.nodes_patched;
    queued += more.queued;
    building += more.building;
    running += more.running;
    saved += more.saved;
  }

  uint64_t Count(CacheOutcome outcome) const { return outcomes[static_cast<size_t>(outcome)]; }
  uint64_t Reuses() const { return Count(CacheOutcome::kHit) + Count(CacheOutcome::kUpdated); }
  uint64_t Launches() const {
    return Reuses() + Count(CacheOutcome::kInstantiated) + Count(CacheOutcome::kBypassed);
  }
};

}  // namespace stfd
