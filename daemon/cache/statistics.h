#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "daemon/ir/counters.h"
#include "daemon/ir/plan.h"

namespace stfd {

struct CallSite;

// Who made a launch.
struct Requester {
  uint64_t client = 0;
  const CallSite* site = nullptr;
};

// These two are numbered as in stfd/v1/inspection.proto.
enum class EvictionCause : uint8_t { kLaunch = 1, kFlush, kBudget, kMemory };
enum class WasteKind : uint8_t { kThrashing = 1, kNeverReused, kUncached, kTooLarge };

struct Eviction {
  EvictionCause cause = EvictionCause::kLaunch;
  Requester by;  // Of kLaunch.
  Instant when;
};

// One line of one user's source. It lasts as long as the engine.
struct CallSite {
  struct Miss {
    uint64_t client = 0;
    CacheReason reason = CacheReason::kNone;
    Instant when;
    uint64_t hash = 0;
    std::weak_ptr<const PlanKey> key;
    std::optional<Eviction> eviction;
  };

  struct Waste {
    uint64_t launches = 0;
    Duration lost{};
  };

  Waste& WasteOf(WasteKind kind) { return waste[static_cast<size_t>(kind) - 1]; }

  // These three never change, so any thread may read them.
  std::string_view file;
  uint32_t line = 0;
  uint32_t uid = 0;

  Counters counters;
  Miss last_miss;
  Duration lost{};  // By all its misses.
  std::array<Waste, static_cast<size_t>(WasteKind::kTooLarge)> waste{};
};

// One user's call sites. Once it is full, new ones share the row with no name.
class CallSiteTable {
  using Name = std::pair<std::string, uint32_t>;
  using NameView = std::pair<std::string_view, uint32_t>;
  struct Hash {
    using is_transparent = void;
    size_t operator()(const NameView& name) const { return absl::HashOf(name); }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const NameView& a, const NameView& b) const { return a == b; }
  };

 public:
  using Rows = absl::node_hash_map<Name, CallSite, Hash, Equal>;

  explicit CallSiteTable(uint32_t uid) : uid_(uid) {}

  // The reference stays valid. Of a long path it keeps the end.
  CallSite& For(std::string_view file, uint32_t line);

  const Rows& rows() const { return rows_; }

 private:
  uint32_t uid_;
  Rows rows_;
};

}  // namespace stfd
