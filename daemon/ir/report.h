// The enums here are numbered as those of the protocol.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/base/clock.h"

namespace stfd {

enum class CachePolicy : uint8_t { kDefault, kAuto, kAlways, kNever, kPin };

enum class Priority : uint8_t { kLow = 1, kNormal, kHigh };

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

struct LoopReport {
  uint32_t task = 0;
  uint64_t rounds = 0;
  bool reached_bound = false;
  bool driven = false;
};

struct Report {
  CacheOutcome outcome = CacheOutcome::kNone;
  CacheReason reason = CacheReason::kNone;
  uint32_t nodes = 0;
  uint32_t edges = 0;
  uint32_t nodes_patched = 0;
  Duration queued{};
  Duration building{};
  Duration running{};
  uint32_t transfers = 0;
  uint32_t device_mask = 0;
  uint64_t transferred_bytes = 0;
  uint64_t arena_bytes = 0;
  uint32_t fused_tasks = 0;
  uint32_t pruned_tasks = 0;
  std::vector<LoopReport> loops;

  // For statistics only.
  uint32_t evictions = 0;
  Duration saved{};
  Duration lost{};  // In instantiating it, or in issuing its nodes one by one.
};

}  // namespace stfd
