#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/cache/graph_cache.h"
#include "daemon/cache/statistics.h"
#include "daemon/engine/client.h"
#include "daemon/engine/launch_log.h"
#include "stfd/v1/admin.pb.h"

namespace stfd {

// The engine's statistics by device, user, client and call site, and its latest launches.
class Totals {
 public:
  explicit Totals(journal::Domain& journal) : devices_(journal.counters) {}

  CallSite& SiteFor(const Client& client, std::string_view file, uint32_t line) {
    return UserOf(client.uid).call_sites.For(file, line);
  }

  // For a launch that has run, also if it has failed.
  void Count(const Command& command);
  // Has the front keep the program for the daemon's next start.
  channel::Snapshot::Favourite& Favour(uint32_t uid, uint64_t program);

  // Keeps the client's row for a while.
  void ClientLeft(const Client& client);

  void DescribeDevice(Place device, const std::string& uuid, const GraphCache::Usage& usage,
                      v1::DeviceCacheStats& cache) const;
  // The users, the call sites, and the clients that have left.
  void Describe(v1::GetCacheStatsResponse& stats) const;
  static v1::ClientCacheStats Describe(const Client& client);
  void HandOverFavourites(channel::Snapshot& snapshot);

  const LaunchLog& log() const { return log_; }
  std::vector<const CallSite*> Sites() const;
  void AddNamesOfDeparted(std::map<uint64_t, std::string>& names) const;

 private:
  // Apart, so that no member of a trust domain can fill another's tables.
  struct User {
    explicit User(uint32_t uid) : call_sites(uid) {}

    CallSiteTable call_sites;
    std::deque<v1::ClientCacheStats> departed;
  };

  User& UserOf(uint32_t uid) { return users_.try_emplace(uid, uid).first->second; }

  std::array<Counters, kMaxDevices>& devices_;
  std::map<uint32_t, User> users_;
  LaunchLog log_;
  google::protobuf::RepeatedPtrField<channel::Snapshot::Favourite> favourites_;
};

}  // namespace stfd
