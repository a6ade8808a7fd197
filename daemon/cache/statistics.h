#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "daemon/ir/report.h"

namespace stfd {

// Totals over some launches.
struct Counters {
  std::array<uint64_t, static_cast<size_t>(CacheOutcome::kBypassed) + 1> outcomes{};
  std::array<uint64_t, kCacheReasons> reasons{};
  uint64_t evictions = 0;
  uint64_t nodes_patched = 0;
  Duration building{};
  Duration running{};
  Duration saved{};

  void Add(const Report& report);
  uint64_t Count(CacheOutcome outcome) const { return outcomes[static_cast<size_t>(outcome)]; }
};

// Counters by source file and line. Once it is full, new sites share the row with no name.
class CallSiteTable {
 public:
  using Site = std::pair<std::string, uint32_t>;

 private:
  using SiteView = std::pair<std::string_view, uint32_t>;
  struct Hash {
    using is_transparent = void;
    size_t operator()(const SiteView& site) const { return absl::HashOf(site); }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const SiteView& a, const SiteView& b) const { return a == b; }
  };

 public:
  using Rows = absl::node_hash_map<Site, Counters, Hash, Equal>;

  // The reference stays valid. Of a long path it keeps the end.
  Counters& For(std::string_view file, uint32_t line);

  const Rows& rows() const { return rows_; }

 private:
  Rows rows_;
};

}  // namespace stfd
