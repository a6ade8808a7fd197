#include "client/stfctl/json.h"

#include <map>
#include <vector>

#include "client/stfctl/totals.h"
#include "nlohmann/json.hpp"

namespace stfd::ctl {
namespace {

using Value = nlohmann::ordered_json;

Value ToValue(const v1::Device& device) {
  return {{"uuid", device.uuid()},
          {"name", device.name()},
          {"memory_bytes", device.memory_bytes()},
          {"compute_capability", device.compute_capability()}};
}

Value ToValue(const v1::EngineStatus& engine) {
  return {{"pid", engine.pid()},
          {"uid", engine.uid()},
          {"ready", engine.ready()},
          {"clients", engine.clients()},
          {"restarts", engine.restarts()},
          {"buffers", engine.buffers()},
          {"device_bytes", engine.device_bytes()},
          {"host_bytes", engine.host_bytes()},
          {"borrowed_mappings", engine.borrowed_mappings()},
          {"modules", engine.modules()},
          {"maintenance_pending", engine.maintenance_pending()},
          {"arena_bytes", engine.arena_bytes()},
          {"shared_buffers", engine.shared_buffers()},
          {"kept_buffers", engine.kept_buffers()},
          {"uids", std::vector(engine.uids().begin(), engine.uids().end())}};
}

Value ToValue(const v1::CacheCounters& counters) {
  const std::map<std::string, uint64_t> reasons(counters.reasons().begin(),
                                                counters.reasons().end());
  return {{"hits", counters.hits()},
          {"updates", counters.updates()},
          {"instantiations", counters.instantiations()},
          {"bypasses", counters.bypasses()},
          {"evictions", counters.evictions()},
          {"nodes_patched", counters.nodes_patched()},
          {"building_ns", counters.building_ns()},
          {"running_ns", counters.running_ns()},
          {"saved_ns", counters.saved_ns()},
          {"reasons", reasons}};
}

Value Contents(const v1::DeviceCacheStats& cache) {
  return {{"entries", cache.entries()},
          {"pinned_entries", cache.pinned_entries()},
          {"executables", cache.executables()},
          {"bytes", cache.bytes()},
          {"budget_bytes", cache.budget_bytes()}};
}

Value ToValue(const v1::DeviceCacheStats& cache) {
  Value value = {{"device", cache.device()}, {"counters", ToValue(cache.counters())}};
  value.update(Contents(cache));
  return value;
}

Value ToValue(const v1::ClientCacheStats& client) {
  return {{"client", client.client()},
          {"name", client.name()},
          {"pid", client.pid()},
          {"uid", client.uid()},
          {"connected", client.connected()},
          {"counters", ToValue(client.counters())}};
}

Value ToValue(const v1::CallSiteCacheStats& site) {
  return {{"call_site", {{"file", site.call_site().file()}, {"line", site.call_site().line()}}},
          {"uid", site.uid()},
          {"counters", ToValue(site.counters())}};
}

Value List(const auto& messages) {
  Value list = Value::array();
  for (const auto& message : messages) list.push_back(ToValue(message));
  return list;
}

// In ASCII, because JSON is read on terminals too.
std::string Render(const Value& value) {
  return value.dump(2, ' ', /*ensure_ascii=*/true, Value::error_handler_t::replace) + "\n";
}

}  // namespace

std::string Json(const v1::GetStatusResponse& status) {
  return Render({{"daemon_version", status.daemon_version()},
                 {"backend", status.backend()},
                 {"pid", status.pid()},
                 {"uptime_seconds", status.uptime_seconds()},
                 {"epoch", status.epoch()},
                 {"clients", status.clients()},
                 {"devices", List(status.devices())},
                 {"engines", List(status.engines())},
                 {"draining", status.draining()},
                 {"caller_is_operator", status.caller_is_operator()}});
}

std::string Json(const v1::GetCacheStatsResponse& stats) {
  const v1::DeviceCacheStats totals = Totals(stats);
  Value value = ToValue(totals.counters());
  value.update(Contents(totals));
  value["by_device"] = List(stats.devices());
  value["by_client"] = List(stats.clients());
  value["by_call_site"] = List(stats.call_sites());
  return Render(value);
}

std::string Json(const v1::FlushCacheResponse& flushed) {
  return Render({{"executables", flushed.executables()},
                 {"bytes", flushed.bytes()},
                 {"pinned_entries_kept", flushed.pinned_entries_kept()},
                 {"engines_pending", flushed.engines_pending()}});
}

std::string Json(const v1::ResizeCacheResponse& resized) {
  return Render({{"budget_bytes", resized.budget_bytes()},
                 {"previous_budget_bytes", resized.previous_budget_bytes()}});
}

std::string Json(const v1::DrainResponse& drain) {
  return Render({{"draining", drain.draining()},
                 {"was_draining", drain.was_draining()},
                 {"clients", drain.clients()}});
}

}  // namespace stfd::ctl
