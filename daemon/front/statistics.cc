#include "daemon/front/statistics.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "daemon/ir/limits.h"

namespace stfd {
namespace {

// `combine` takes the total's count and the other's.
template <typename Combine>
void CombineCounts(const v1::CacheCounters& other, v1::CacheCounters& total, Combine combine) {
  total.set_hits(combine(total.hits(), other.hits()));
  total.set_updates(combine(total.updates(), other.updates()));
  total.set_instantiations(combine(total.instantiations(), other.instantiations()));
  total.set_bypasses(combine(total.bypasses(), other.bypasses()));
  total.set_evictions(combine(total.evictions(), other.evictions()));
  total.set_nodes_patched(combine(total.nodes_patched(), other.nodes_patched()));
  total.set_queued_ns(combine(total.queued_ns(), other.queued_ns()));
  total.set_building_ns(combine(total.building_ns(), other.building_ns()));
  total.set_running_ns(combine(total.running_ns(), other.running_ns()));
  total.set_saved_ns(combine(total.saved_ns(), other.saved_ns()));
  for (const auto& [reason, count] : other.reasons()) {
    uint64_t& combined = (*total.mutable_reasons())[reason];
    combined = combine(combined, count);
    if (combined == 0) total.mutable_reasons()->erase(reason);
  }
}

auto KeyOf(const v1::DeviceCacheStats& row) { return row.device(); }
auto KeyOf(const v1::UserCacheStats& row) { return row.uid(); }
auto KeyOf(const v1::ClientCacheStats& row) { return row.client(); }
auto KeyOf(const v1::CallSiteCacheStats& row) {
  return std::tuple(row.uid(), row.call_site().file(), row.call_site().line());
}

void AddRest(const v1::DeviceCacheStats& more, v1::DeviceCacheStats& total) {
  total.set_entries(total.entries() + more.entries());
  total.set_pinned_entries(total.pinned_entries() + more.pinned_entries());
  total.set_executables(total.executables() + more.executables());
  total.set_bytes(total.bytes() + more.bytes());
  total.set_budget_bytes(total.budget_bytes() + more.budget_bytes());
}
void AddRest(const v1::ClientCacheStats& more, v1::ClientCacheStats& total) {
  total.set_connected(more.connected());
}
void AddRest(const auto& /*more*/, auto& /*total*/) {}

template <typename Row>
using Rows = google::protobuf::RepeatedPtrField<Row>;

template <typename Row>
auto IndexOfRows(Rows<Row>& rows) {
  std::map<decltype(KeyOf(Row())), Row*> index;
  for (Row& row : rows) index[KeyOf(row)] = &row;
  return index;
}

template <typename Row>
void AddRows(const Rows<Row>& more, Rows<Row>& total) {
  const auto index = IndexOfRows(total);
  for (const Row& row : more) {
    const auto known = index.find(KeyOf(row));
    if (known == index.end()) {
      *total.Add() = row;
      continue;
    }
    CombineCounts(row.counters(), *known->second->mutable_counters(), std::plus());
    CombineCounts(row.last_minute(), *known->second->mutable_last_minute(), std::plus());
    AddRest(row, *known->second);
  }
}

template <typename Row>
void SubtractRows(const Rows<Row>& earlier, Rows<Row>& rows) {
  for (Row& row : rows) *row.mutable_last_minute() = row.counters();
  const auto index = IndexOfRows(rows);
  for (const Row& row : earlier) {
    const auto known = index.find(KeyOf(row));
    if (known == index.end()) continue;
    // A row may have been dropped since, and have begun again.
    CombineCounts(row.counters(), *known->second->mutable_last_minute(),
                  [](uint64_t now, uint64_t then) { return now - std::min(then, now); });
  }
}

template <typename Row>
void KeepRows(Rows<Row>& rows, absl::FunctionRef<bool(uint32_t uid)> keep) {
  int kept = 0;
  for (int i = 0; i < rows.size(); ++i) {
    if (keep(rows[i].uid())) rows.SwapElements(kept++, i);
  }
  rows.DeleteSubrange(kept, rows.size() - kept);
}

template <typename Row>
void KeepLastOfEachUser(Rows<Row>& rows, uint64_t count) {
  std::map<uint32_t, uint64_t> left;
  for (const auto& row : rows) ++left[row.uid()];
  KeepRows(rows, [&](uint32_t uid) { return left[uid]-- <= count; });
}

}  // namespace

void Accumulate(const v1::GetCacheStatsResponse& more, v1::GetCacheStatsResponse& total) {
  AddRows(more.devices(), *total.mutable_devices());
  AddRows(more.users(), *total.mutable_users());
  AddRows(more.clients(), *total.mutable_clients());
  AddRows(more.call_sites(), *total.mutable_call_sites());
}

void SetLastMinute(const v1::GetCacheStatsResponse& earlier, v1::GetCacheStatsResponse& stats) {
  SubtractRows(earlier.devices(), *stats.mutable_devices());
  SubtractRows(earlier.users(), *stats.mutable_users());
  SubtractRows(earlier.clients(), *stats.mutable_clients());
  SubtractRows(earlier.call_sites(), *stats.mutable_call_sites());
}

void KeepUsers(v1::GetCacheStatsResponse& stats, absl::FunctionRef<bool(uint32_t uid)> keep) {
  KeepRows(*stats.mutable_users(), keep);
  KeepRows(*stats.mutable_clients(), keep);
  KeepRows(*stats.mutable_call_sites(), keep);
}

void KeepUsers(channel::Snapshot& snapshot, absl::FunctionRef<bool(uint32_t uid)> keep) {
  KeepUsers(*snapshot.mutable_cache(), keep);
  KeepRows(*snapshot.mutable_accounts(), keep);
  KeepRows(*snapshot.mutable_favourites(), keep);
}

void Retire(v1::GetCacheStatsResponse last, v1::GetCacheStatsResponse& retired) {
  for (v1::DeviceCacheStats& device : *last.mutable_devices()) {
    v1::DeviceCacheStats counts_only;
    counts_only.set_device(device.device());
    *counts_only.mutable_counters() = device.counters();
    device = counts_only;
  }
  for (v1::ClientCacheStats& client : *last.mutable_clients()) client.set_connected(false);
  Accumulate(last, retired);
  KeepLastOfEachUser(*retired.mutable_clients(), limits::kDepartedClients);
  KeepLastOfEachUser(*retired.mutable_call_sites(), limits::kCallSites);
}

}  // namespace stfd
