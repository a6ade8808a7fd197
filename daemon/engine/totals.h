#pragma once

#include <array>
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

  void DescribeDevice(Place device, const std::string& uuid, const GraphCache::Usage& usage,
                      v1::DeviceCacheStats& cache) const;
  // The call sites, and the clients that have left.
  void Describe(v1::GetCacheStatsResponse& stats) const;
  static v1::ClientCacheStats Describe(const Client& client);

 private:
  std::array<Counters, kMaxDevices> devices_;
  CallSiteTable call_sites_;
  std::deque<v1::ClientCacheStats> departed_;
};

}  // namespace stfd
