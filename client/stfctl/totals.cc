#include "client/stfctl/totals.h"

namespace stfd::ctl {
namespace {

void Add(const v1::CacheCounters& part, v1::CacheCounters& sum) {
  sum.set_hits(sum.hits() + part.hits());
  sum.set_updates(sum.updates() + part.updates());
  sum.set_instantiations(sum.instantiations() + part.instantiations());
  sum.set_bypasses(sum.bypasses() + part.bypasses());
  sum.set_evictions(sum.evictions() + part.evictions());
  sum.set_nodes_patched(sum.nodes_patched() + part.nodes_patched());
  sum.set_queued_ns(sum.queued_ns() + part.queued_ns());
  sum.set_building_ns(sum.building_ns() + part.building_ns());
  sum.set_running_ns(sum.running_ns() + part.running_ns());
  sum.set_saved_ns(sum.saved_ns() + part.saved_ns());
  for (const auto& [reason, count] : part.reasons()) (*sum.mutable_reasons())[reason] += count;
}

}  // namespace

v1::DeviceCacheStats Totals(const v1::GetCacheStatsResponse& stats) {
  v1::DeviceCacheStats sum;
  for (const v1::DeviceCacheStats& device : stats.devices()) {
    Add(device.counters(), *sum.mutable_counters());
    Add(device.last_minute(), *sum.mutable_last_minute());
    sum.set_entries(sum.entries() + device.entries());
    sum.set_pinned_entries(sum.pinned_entries() + device.pinned_entries());
    sum.set_executables(sum.executables() + device.executables());
    sum.set_bytes(sum.bytes() + device.bytes());
    sum.set_budget_bytes(sum.budget_bytes() + device.budget_bytes());
  }
  return sum;
}

}  // namespace stfd::ctl
