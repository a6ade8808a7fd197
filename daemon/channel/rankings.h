// The orders of an inspection's lists. An engine cuts its own to length, and the front all
// together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "stfd/v1/inspection.pb.h"

namespace stfd {

inline uint64_t LaunchesIn(const v1::CacheCounters& counters) {
  return counters.hits() + counters.updates() + counters.instantiations() + counters.bypasses();
}

// Keeps the `limit` rows of the highest rank, or for 0 all, the highest first.
template <typename Rows, typename RankOf>
void KeepHighest(Rows& rows, uint32_t limit, RankOf rank_of) {
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(),
                   [&](const auto* a, const auto* b) { return rank_of(*a) > rank_of(*b); });
  if (limit != 0 && std::cmp_greater(rows.size(), limit))
    rows.DeleteSubrange(static_cast<int>(limit), rows.size() - static_cast<int>(limit));
}

inline void Rank(const v1::ListCacheEntriesRequest& request, v1::ListCacheEntriesResponse& list) {
  KeepHighest(*list.mutable_entries(), request.limit(), [&](const v1::CacheEntry& entry) {
    const uint64_t first = request.order() == v1::ENTRY_ORDER_BYTES ? entry.bytes()
                           : request.order() == v1::ENTRY_ORDER_RECENT
                               ? 0
                               : LaunchesIn(entry.counters());
    return std::pair(first, ~entry.idle_ns());
  });
}

inline std::pair<bool, uint64_t> UrgencyOfMiss(uint64_t age_ns, uint64_t lost_ns) {
  constexpr uint64_t kMinuteNs = 60'000'000'000;
  return {age_ns < kMinuteNs, lost_ns};
}

inline void Rank(uint32_t limit, v1::ExplainCacheResponse& explanation) {
  KeepHighest(*explanation.mutable_misses(), limit,
              [](const v1::Miss& miss) { return UrgencyOfMiss(miss.age_ns(), miss.lost_ns()); });
  KeepHighest(*explanation.mutable_waste(), limit,
              [](const v1::Waste& waste) { return waste.lost_ns(); });
}

}  // namespace stfd
