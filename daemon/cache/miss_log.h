#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/base/lru_map.h"
#include "daemon/cache/statistics.h"

namespace stfd {

// Tells each call site why its launches miss the cache, and which of that is waste.
class MissLog {
 public:
  void NoteMiss(uint64_t client, CallSite& site, const std::shared_ptr<const PlanKey>& key,
                const Report& report, Instant now);
  // The first of an entry is enough.
  void NoteReuse(uint64_t hash);
  void NoteEviction(uint64_t hash, const Eviction& eviction);

 private:
  struct Sighting {
    // The site that is charged for it as never reused, until it comes again.
    CallSite* debtor = nullptr;
    Duration debt{};
    std::optional<Eviction> eviction;
  };

  static void Refund(Sighting& sighting);

  LruMap<uint64_t, Sighting> sightings_{16384};  // By the key's hash.
};

}  // namespace stfd
