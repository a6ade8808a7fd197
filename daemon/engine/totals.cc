#include "daemon/engine/totals.h"

#include <bit>
#include "daemon/base/text.h"
#include "daemon/channel/wire.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

// At its eighth launch, and then ever more rarely, so that the front knows what is still in use.
bool HasProvedHot(uint64_t launches) {
  constexpr uint64_t kHot = 8;
  constexpr uint64_t kReminder = 1 << 16;
  return launches >= kHot && (std::has_single_bit(launches) || launches % kReminder == 0);
}

}  // namespace

void Totals::Count(const Command& command) {
  log_.Add(command);
  if (!command.status.ok()) return;
  for (Counters* counters : {&devices_[command.graph->plan().device], &command.client->counters,
                             &command.call_site->counters}) {
    counters->Add(command.report);
  }
  const Planner& planner = *command.graph->planner;
  if (planner.program().optimizations.overlapped_patching)
    planner.habit.Note(command.report, command.policy);
  const uint64_t launches = ++planner.launches;
  if (HasProvedHot(launches)) Favour(command.client->uid, command.program);
  if (command.pins) Favour(command.client->uid, command.program).set_pinned(true);
}

channel::Snapshot::Favourite& Totals::Favour(uint32_t uid, uint64_t program) {
  channel::Snapshot::Favourite& favourite = *favourites_.Add();
  favourite.set_uid(uid);
  favourite.set_program(program);
  return favourite;
}

void Totals::HandOverFavourites(channel::Snapshot& snapshot) {
  snapshot.mutable_favourites()->Swap(&favourites_);
}

void Totals::ClientLeft(const Client& client) {
  std::deque<v1::ClientCacheStats>& departed = UserOf(client.uid).departed;
  if (departed.size() == limits::kDepartedClients) departed.pop_front();
  departed.push_back(Describe(client));
}

v1::ClientCacheStats Totals::Describe(const Client& client) {
  v1::ClientCacheStats row;
  row.set_client(client.id);
  row.set_name(client.hello.client_name());
  row.set_pid(client.hello.pid());
  row.set_uid(client.uid);
  row.set_connected(!client.closing);
  *row.mutable_counters() = ToProto(client.counters);
  return row;
}

void Totals::DescribeDevice(Place device, const std::string& uuid, const GraphCache::Usage& usage,
                            v1::DeviceCacheStats& cache) const {
  cache.set_device(uuid);
  *cache.mutable_counters() = ToProto(devices_[device]);
  cache.mutable_counters()->set_evictions(usage.evictions);
  cache.set_entries(usage.entries);
  cache.set_pinned_entries(usage.pinned_entries);
  cache.set_executables(usage.executables);
  cache.set_bytes(usage.bytes);
  cache.set_budget_bytes(usage.budget_bytes);
}

void Totals::Describe(v1::GetCacheStatsResponse& stats) const {
  for (const auto& [uid, user] : users_) {
    stats.mutable_clients()->Add(user.departed.begin(), user.departed.end());
    Counters of_user;
    for (const auto& [name, site] : user.call_sites.rows()) {
      if (site.counters.Launches() == 0) continue;  // All of its launches were refused.
      of_user.Add(site.counters);
      v1::CallSiteCacheStats& row = *stats.add_call_sites();
      row.mutable_call_site()->set_file(ValidUtf8(site.file, limits::kNameBytes));
      row.mutable_call_site()->set_line(site.line);
      row.set_uid(uid);
      *row.mutable_counters() = ToProto(site.counters);
    }
    v1::UserCacheStats& row = *stats.add_users();
    row.set_uid(uid);
    *row.mutable_counters() = ToProto(of_user);
  }
}

std::vector<const CallSite*> Totals::Sites() const {
  std::vector<const CallSite*> sites;
  for (const auto& [uid, user] : users_) {
    for (const auto& [name, site] : user.call_sites.rows()) sites.push_back(&site);
  }
  return sites;
}

void Totals::AddNamesOfDeparted(std::map<uint64_t, std::string>& names) const {
  for (const auto& [uid, user] : users_) {
    for (const v1::ClientCacheStats& client : user.departed) names[client.client()] = client.name();
  }
}

}  // namespace stfd
