#include "client/stfctl/report.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/stfctl/table.h"
#include "client/stfctl/text.h"
#include "client/stfctl/totals.h"

namespace stfd::ctl {
namespace {

using Row = Table::Row;
using std::to_string;

Row Join(Row left, const Row& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// A table after a blank line, or nothing if there are no items.
std::string Section(size_t text_columns, Row heading, const auto& items, auto to_row) {
  if (items.empty()) return "";
  Table table(text_columns);
  table.Add(std::move(heading));
  for (const auto& item : items) table.Add(to_row(item));
  return "\n" + table.Render();
}

// The index is the one that clients see, and its bit in a report's device mask.
Row DeviceRow(int index, const v1::Device& device) {
  const uint32_t sm = device.compute_capability();
  return {to_string(index), device.uuid(), device.name(), sm == 0 ? "-" : absl::StrCat("sm_", sm),
          HumanBytes(device.memory_bytes())};
}

Row EngineRow(const v1::EngineStatus& engine) {
  return {to_string(engine.pid()),
          engine.ready() ? "ready" : "starting",
          engine.uids().empty() ? to_string(engine.uid()) : absl::StrJoin(engine.uids(), ","),
          to_string(engine.clients()),
          to_string(engine.restarts()),
          to_string(engine.buffers()),
          to_string(engine.shared_buffers()),
          to_string(engine.kept_buffers()),
          HumanBytes(engine.device_bytes()),
          HumanBytes(engine.host_bytes()),
          HumanBytes(engine.arena_bytes()),
          to_string(engine.borrowed_mappings()),
          to_string(engine.modules()),
          to_string(engine.maintenance_pending())};
}

uint64_t Launches(const v1::CacheCounters& counters) {
  return counters.hits() + counters.updates() + counters.instantiations() + counters.bypasses();
}

// An update finds its executable in the cache too.
std::string HitRate(const v1::CacheCounters& counters) {
  return Percent(counters.hits() + counters.updates(), Launches(counters));
}

std::string Reasons(const v1::CacheCounters& counters) {
  const std::map<std::string, uint64_t> sorted(counters.reasons().begin(),
                                               counters.reasons().end());
  return sorted.empty() ? "-" : absl::StrJoin(sorted, ", ", absl::PairFormatter(" "));
}

Row CounterHeading() {
  return {"HITS", "UPDATED", "INSTANTIATED", "BYPASSED", "EVICTIONS", "HIT RATE", "SAVED"};
}

Row CounterCells(const v1::CacheCounters& counters) {
  return {to_string(counters.hits()),           to_string(counters.updates()),
          to_string(counters.instantiations()), to_string(counters.bypasses()),
          to_string(counters.evictions()),      HitRate(counters),
          HumanNanoseconds(counters.saved_ns())};
}

Row CacheRow(const v1::DeviceCacheStats& cache) {
  return Join({cache.device(), to_string(cache.entries()), HumanBytes(cache.bytes()),
               HumanBytes(cache.budget_bytes())},
              CounterCells(cache.counters()));
}

Row ClientRow(const v1::ClientCacheStats* client) {
  return Join(
      {client->name().empty() ? "-" : client->name(), client->connected() ? "connected" : "left",
       to_string(client->pid()), to_string(client->uid())},
      CounterCells(client->counters()));
}

Row CallSiteRow(const v1::CallSiteCacheStats* site) {
  const v1::CallSite& where = site->call_site();
  return Join({where.file().empty() ? "(other)" : absl::StrCat(where.file(), ":", where.line()),
               Reasons(site->counters()), to_string(site->uid())},
              CounterCells(site->counters()));
}

template <typename T>
std::vector<const T*> BusiestFirst(const google::protobuf::RepeatedPtrField<T>& items) {
  std::vector<const T*> sorted(items.pointer_begin(), items.pointer_end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const T* item) { return Launches(item->counters()); });
  return sorted;
}

const char* Admission(bool draining) { return draining ? "refused (draining)" : "accepted"; }

std::string Summary(const v1::DeviceCacheStats& cache) {
  const v1::CacheCounters& counters = cache.counters();
  Table table(2);
  table.Add({"Launches", absl::StrFormat("%d (%d hit, %d updated, %d instantiated, %d bypassed)",
                                         Launches(counters), counters.hits(), counters.updates(),
                                         counters.instantiations(), counters.bypasses())});
  table.Add({"Hit rate", HitRate(counters) + " (hit or updated)"});
  table.Add({"Miss reasons", Reasons(counters)});
  table.Add({"Nodes patched", to_string(counters.nodes_patched())});
  table.Add(
      {"Entries", absl::StrFormat("%d (%d pinned)", cache.entries(), cache.pinned_entries())});
  table.Add({"Executables",
             absl::StrFormat("%d (%d evicted)", cache.executables(), counters.evictions())});
  table.Add({"Size", HumanBytes(cache.bytes()) + " of " + HumanBytes(cache.budget_bytes())});
  table.Add({"Time", absl::StrFormat("%s building, %s running, %s saved",
                                     HumanNanoseconds(counters.building_ns()),
                                     HumanNanoseconds(counters.running_ns()),
                                     HumanNanoseconds(counters.saved_ns()))});
  return table.Render();
}

}  // namespace

std::string Report(const v1::GetStatusResponse& status) {
  Table table(2);
  table.Add({"Daemon", absl::StrFormat("stfd %s, pid %d, up %s", status.daemon_version(),
                                       status.pid(), HumanSeconds(status.uptime_seconds()))});
  table.Add({"Back end", status.backend()});
  table.Add({"Devices", to_string(status.devices_size())});
  table.Add({"Clients", to_string(status.clients())});
  table.Add({"New clients", Admission(status.draining())});
  table.Add({"Engines", to_string(status.engines_size())});
  return absl::StrCat(
      table.Render(),
      Section(4, {"#", "DEVICE", "NAME", "ARCH", "MEMORY"}, status.devices(),
              [index = 0](const v1::Device& device) mutable { return DeviceRow(index++, device); }),
      Section(2,
              {"ENGINE PID", "STATE", "UID", "CLIENTS", "RESTARTS", "BUFFERS", "SHARED", "KEPT",
               "ON DEVICE", "ON HOST", "ARENAS", "BORROWED", "MODULES", "MAINTENANCE"},
              status.engines(), EngineRow));
}

std::string Report(const v1::GetCacheStatsResponse& stats) {
  const Row counters = CounterHeading();
  return absl::StrCat(Summary(Totals(stats)),
                      Section(1, Join({"DEVICE", "ENTRIES", "SIZE", "BUDGET"}, counters),
                              stats.devices(), CacheRow),
                      Section(2, Join({"CLIENT", "STATE", "PID", "UID"}, counters),
                              BusiestFirst(stats.clients()), ClientRow),
                      Section(2, Join({"CALL SITE", "MISS REASONS", "UID"}, counters),
                              BusiestFirst(stats.call_sites()), CallSiteRow));
}

std::string Report(const v1::FlushCacheResponse& flushed) {
  Table table(2);
  table.Add({"Executables dropped",
             absl::StrFormat("%d (%s)", flushed.executables(), HumanBytes(flushed.bytes()))});
  table.Add({"Pinned entries kept", to_string(flushed.pinned_entries_kept())});
  if (flushed.engines_pending() > 0)
    table.Add({"Engines yet to flush", to_string(flushed.engines_pending())});
  return table.Render();
}

std::string Report(const v1::ResizeCacheResponse& resized) {
  return absl::StrFormat("Each device's budget is %s, and was %s\n",
                         HumanBytes(resized.budget_bytes()),
                         HumanBytes(resized.previous_budget_bytes()));
}

std::string Report(const v1::DrainResponse& drain) {
  Table table(2);
  table.Add({"Clients", to_string(drain.clients())});
  table.Add({"New clients", Admission(drain.draining())});
  return table.Render();
}

}  // namespace stfd::ctl
