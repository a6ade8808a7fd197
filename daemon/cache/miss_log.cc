#include "daemon/cache/miss_log.h"

#include <utility>

namespace stfd {
namespace {

std::optional<WasteKind> WasteIn(CacheReason reason, bool seen_before) {
  switch (reason) {
    case CacheReason::kFirstSeen:
      return seen_before ? std::nullopt : std::optional(WasteKind::kNeverReused);
    case CacheReason::kEvicted:
      return WasteKind::kThrashing;
    case CacheReason::kNotAdmitted:
      return seen_before ? WasteKind::kThrashing : WasteKind::kNeverReused;
    case CacheReason::kPolicy:
      return seen_before ? std::optional(WasteKind::kUncached) : std::nullopt;
    case CacheReason::kTooLarge:
      return seen_before ? std::optional(WasteKind::kTooLarge) : std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace

void MissLog::NoteMiss(uint64_t client, CallSite& site, const std::shared_ptr<const PlanKey>& key,
                       const Report& report, Instant now) {
  Sighting* earlier = sightings_.Find(key->hash);
  site.lost += report.lost;
  site.last_miss = {client, report.reason, now, key->hash, key};
  if (earlier != nullptr) {
    Refund(*earlier);
    if (report.reason == CacheReason::kEvicted) site.last_miss.eviction = earlier->eviction;
  }
  const std::optional<WasteKind> kind = WasteIn(report.reason, earlier != nullptr);
  if (kind) {
    ++site.WasteOf(*kind).launches;
    site.WasteOf(*kind).lost += report.lost;
  }
  if (earlier == nullptr)
    sightings_.Put(key->hash, {kind == WasteKind::kNeverReused ? &site : nullptr, report.lost});
}

void MissLog::NoteReuse(uint64_t hash) {
  if (Sighting* sighting = sightings_.Find(hash)) Refund(*sighting);
}

void MissLog::NoteEviction(uint64_t hash, const Eviction& eviction) {
  if (Sighting* sighting = sightings_.Find(hash)) {
    sighting->eviction = eviction;
  } else {
    sightings_.Put(hash, {.eviction = eviction});
  }
}

void MissLog::Refund(Sighting& sighting) {
  if (CallSite* debtor = std::exchange(sighting.debtor, nullptr)) {
    --debtor->WasteOf(WasteKind::kNeverReused).launches;
    debtor->WasteOf(WasteKind::kNeverReused).lost -= sighting.debt;
  }
}

}  // namespace stfd
