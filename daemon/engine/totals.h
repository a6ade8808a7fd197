#pragma once

#include <deque>
#include <string_view>

#include "daemon/cache/graph_cache.h"
#include "daemon/cache/statistics.h"
#include "daemon/engine/client.h"
#include "stfd/v1/admin.pb.h"

namespace stfd {

// The engine's cache statistics by device, client and call site.
class Totals {
 public:
  Counters& CallSite(std::string_view file, uint32_t line) { return call_sites_.For(file, line); }

  // For a launch that has run.
  void Count(const Command& command);

  // Keeps the client's row for a while.
  void ClientLeft(const Client& client);

  // All but the connected clients.
  void Describe(const std::string& device, const GraphCache::Usage& usage,
                v1::GetCacheStatsResponse& stats) const;
  static v1::ClientCacheStats Describe(const Client& client);

 private:
  Counters device_;
  CallSiteTable call_sites_;
  std::deque<v1::ClientCacheStats> departed_;
};

}  // namespace stfd
