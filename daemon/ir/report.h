// The enums here are numbered as those in stfd/v1/cache.proto.
#pragma once

#include <cstdint>

#include "daemon/base/clock.h"

namespace stfd {

enum class CachePolicy : uint8_t { kDefault, kAuto, kAlways, kNever, kPin };

enum class CacheOutcome : uint8_t { kNone, kHit, kUpdated, kInstantiated, kBypassed };

enum class CacheReason : uint8_t {
  kNone,
  kFirstSeen,
  kEvicted,
  kAllBusy,
  kPatchRefused,
  kEngineRestarted,
  kPolicy,
  kTooLarge,
  kNotAdmitted,
};
inline constexpr int kCacheReasons = static_cast<int>(CacheReason::kNotAdmitted) + 1;

struct Report {
  CacheOutcome outcome = CacheOutcome::kNone;
  CacheReason reason = CacheReason::kNone;
  uint32_t nodes = 0;
  uint32_t edges = 0;
  uint32_t nodes_patched = 0;
  Duration queued{};
  Duration building{};
  Duration running{};

  // For statistics only.
  uint32_t evictions = 0;
  Duration saved{};
};

}  // namespace stfd
