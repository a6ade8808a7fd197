#include "client/stfctl/cache_report.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/stfctl/cells.h"
#include "client/stfctl/names.h"
#include "client/stfctl/totals.h"

namespace stfd::ctl {
namespace {

using std::to_string;

std::string Outcomes(const v1::CacheCounters& counters) {
  return absl::StrFormat("%d (%d hit, %d updated, %d instantiated, %d bypassed)",
                         Launches(counters), counters.hits(), counters.updates(),
                         counters.instantiations(), counters.bypasses());
}

std::string Times(const v1::CacheCounters& counters) {
  return absl::StrFormat(
      "%s queued, %s building, %s running, %s saved", HumanNanoseconds(counters.queued_ns()),
      HumanNanoseconds(counters.building_ns()), HumanNanoseconds(counters.running_ns()),
      HumanNanoseconds(counters.saved_ns()));
}

class StatsTables {
 public:
  explicit StatsTables(const StatsView& view) : view_(view) {}

  std::string Summary(const v1::DeviceCacheStats& cache) const {
    const v1::CacheCounters& counters = CountersOf(cache);
    const v1::CacheCounters& recent = cache.last_minute();
    Table table(2);
    table.Add({view_.last_minute ? "Last minute" : "Launches", Outcomes(counters)});
    table.Add({"Hit rate", HitRate(counters) + " (hit or updated)"});
    table.Add({"Miss reasons", Reasons(counters)});
    if (!view_.last_minute) {
      table.Add(
          {"Last minute", absl::StrFormat("%d launches, hit rate %s, miss reasons %s",
                                          Launches(recent), HitRate(recent), Reasons(recent))});
    }
    table.Add({"Nodes patched", to_string(counters.nodes_patched())});
    table.Add(
        {"Entries", absl::StrFormat("%d (%d pinned)", cache.entries(), cache.pinned_entries())});
    table.Add({"Executables",
               absl::StrFormat("%d (%d evicted)", cache.executables(), counters.evictions())});
    table.Add({"Size", HumanBytes(cache.bytes()) + " of " + HumanBytes(cache.budget_bytes())});
    table.Add({"Time", Times(counters)});
    return table.Render();
  }

  template <typename T>
  std::string By(const char* what, size_t text_columns, const Row& heading,
                 const google::protobuf::RepeatedPtrField<T>& rows) const {
    if (!view_.by.empty() && view_.by != what) return "";
    std::vector<const T*> shown(rows.pointer_begin(), rows.pointer_end());
    if constexpr (!std::is_same_v<T, v1::DeviceCacheStats>) {
      const auto launches = [this](const T* row) { return Launches(CountersOf(*row)); };
      std::ranges::stable_sort(shown, std::greater(), launches);
      if (view_.last_minute) std::erase_if(shown, std::not_fn(launches));
    }
    const Row counts = {"HITS",      "UPDATED",  "INSTANTIATED", "BYPASSED",
                        "EVICTIONS", "HIT RATE", "SAVED"};
    return Section(text_columns, Join(heading, counts), shown, [this](const T* row) {
      const v1::CacheCounters& counters = CountersOf(*row);
      return Join(Names(*row), {to_string(counters.hits()), to_string(counters.updates()),
                                to_string(counters.instantiations()),
                                to_string(counters.bypasses()), to_string(counters.evictions()),
                                HitRate(counters), HumanNanoseconds(counters.saved_ns())});
    });
  }

 private:
  const v1::CacheCounters& CountersOf(const auto& row) const {
    return view_.last_minute ? row.last_minute() : row.counters();
  }

  static Row Names(const v1::DeviceCacheStats& cache) {
    return {cache.device(), to_string(cache.entries()), HumanBytes(cache.bytes()),
            HumanBytes(cache.budget_bytes())};
  }
  static Row Names(const v1::UserCacheStats& user) { return {to_string(user.uid())}; }
  static Row Names(const v1::ClientCacheStats& client) {
    return {OrDash(client.name()), client.connected() ? "connected" : "left",
            to_string(client.pid()), to_string(client.uid())};
  }
  Row Names(const v1::CallSiteCacheStats& site) const {
    return {NameOfSite(site.call_site()), Reasons(CountersOf(site)), to_string(site.uid())};
  }

  const StatsView& view_;
};

std::string NameOfOrigin(const v1::Origin& origin) {
  if (origin.client() == 0) return absl::StrCat("user ", origin.uid());
  const std::string& name = origin.client_name();
  return absl::StrCat(NameOfSite(origin.call_site()), " (",
                      name.empty() ? absl::StrCat("client ", origin.client()) : name, ", user ",
                      origin.uid(), ")");
}

std::string Ago(uint64_t nanoseconds) { return HumanNanoseconds(nanoseconds) + " ago"; }

Row EntryRow(const v1::CacheEntry& entry) {
  return {entry.id(),
          OrDash(entry.graph()),
          NameOfSite(entry.origin().call_site(), "-"),
          entry.pinned() ? "yes" : "no",
          to_string(entry.origin().uid()),
          to_string(entry.nodes()),
          to_string(entry.executables()),
          HumanBytes(entry.bytes()),
          to_string(Launches(entry.counters())),
          HumanNanoseconds(entry.idle_ns())};
}

const char* MeaningOf(v1::CacheReason reason) {
  switch (reason) {
    case v1::CACHE_REASON_FIRST_SEEN:
      return "the cache had never had this structure";
    case v1::CACHE_REASON_EVICTED:
      return "its entry had been dropped";
    case v1::CACHE_REASON_ALL_BUSY:
      return "other launches had all its executables";
    case v1::CACHE_REASON_PATCH_REFUSED:
      return "its executable could not be patched";
    case v1::CACHE_REASON_ENGINE_RESTARTED:
      return "its entry was lost with an engine; see `stfctl status`";
    case v1::CACHE_REASON_POLICY:
      return "its policy is never, or the budget is 0";
    case v1::CACHE_REASON_TOO_LARGE:
      return "it is larger than the budget";
    case v1::CACHE_REASON_NOT_ADMITTED:
      return "the cache was full";
    default:
      return "a reason of a later daemon";
  }
}

std::string Evictor(const v1::Eviction& eviction) {
  switch (eviction.cause()) {
    case v1::EVICTION_CAUSE_LAUNCH:
      return NameOfOrigin(eviction.by());
    case v1::EVICTION_CAUSE_FLUSH:
      return "an operator's flush";
    case v1::EVICTION_CAUSE_BUDGET:
      return "a smaller budget (a resize, or one more trust domain)";
    case v1::EVICTION_CAUSE_MEMORY:
      return "buffers that needed the memory";
    default:
      return "something else";
  }
}

std::string ExplainMiss(const v1::Miss& miss) {
  const v1::CacheCounters& counters = miss.counters();
  Table table(2);
  table.Add({"  Misses", absl::StrFormat("%d of %d launches (%s), which took %s",
                                         Launches(counters) - Reuses(counters), Launches(counters),
                                         Reasons(counters), HumanNanoseconds(miss.lost_ns()))});
  table.Add({"  The last", absl::StrFormat("%s, entry %s: %s (%s)", Ago(miss.age_ns()), miss.id(),
                                           NameOf(miss.reason()), MeaningOf(miss.reason()))});
  if (miss.has_eviction())
    table.Add({"  Evicted by", Evictor(miss.eviction()) + ", " + Ago(miss.eviction().age_ns())});
  if (miss.has_nearest()) {
    const v1::NearestEntry& nearest = miss.nearest();
    table.Add({"  Nearest entry", nearest.id() + ", from " + NameOfOrigin(nearest.origin())});
    table.Add({"  It differs in", nearest.difference()});
  }
  return absl::StrCat("\n", Printable(NameOfOrigin(miss.origin())), "\n", table.Render());
}

const char* RemedyFor(v1::WasteKind kind) {
  switch (kind) {
    case v1::WASTE_KIND_THRASHING:
      return "raise the budget, or pin";
    case v1::WASTE_KIND_NEVER_REUSED:
      return "bind what varies, or use the policy never";
    case v1::WASTE_KIND_UNCACHED:
      return "use the policy auto";
    case v1::WASTE_KIND_TOO_LARGE:
      return "raise the budget";
    default:
      return "-";
  }
}

Row WasteRow(const v1::Waste& waste) {
  return {NameOf(waste.kind()), NameOfOrigin(waste.origin()), RemedyFor(waste.kind()),
          to_string(waste.launches()), HumanNanoseconds(waste.lost_ns())};
}

}  // namespace

std::string Report(const v1::GetCacheStatsResponse& stats, const StatsView& view) {
  const StatsTables tables(view);
  return absl::StrCat(
      tables.Summary(Totals(stats)),
      tables.By("device", 1, {"DEVICE", "ENTRIES", "SIZE", "BUDGET"}, stats.devices()),
      tables.By("user", 1, {"USER"}, stats.users()),
      tables.By("client", 2, {"CLIENT", "STATE", "PID", "UID"}, stats.clients()),
      tables.By("site", 2, {"CALL SITE", "MISS REASONS", "UID"}, stats.call_sites()));
}

std::string Report(const v1::ListCacheEntriesResponse& list) {
  std::string count = absl::StrCat("Entries: ", list.matches());
  if (std::cmp_less(list.entries_size(), list.matches()))
    absl::StrAppend(&count, ", of which ", list.entries_size(), " are shown (see --limit)");
  return absl::StrCat(count, "\n",
                      Section(4,
                              {"ENTRY", "GRAPH", "BUILT FOR", "PINNED", "UID", "NODES",
                               "EXECUTABLES", "SIZE", "LAUNCHES", "IDLE"},
                              list.entries(), EntryRow),
                      LeftOut(list.engines_pending()));
}

std::string Report(const v1::CacheEntry& entry) {
  Table table(2);
  table.Add({"Entry", entry.id()});
  table.Add({"Device", entry.device()});
  table.Add({"Graph", absl::StrFormat("%s, %d nodes, %d edges", OrDash(entry.graph()),
                                      entry.nodes(), entry.edges())});
  table.Add({"Built for", NameOfOrigin(entry.origin()) + ", " + Ago(entry.age_ns())});
  table.Add({"Last used", Ago(entry.idle_ns())});
  table.Add({"Pinned", entry.pinned() ? "yes" : "no"});
  table.Add(
      {"Executables", absl::StrFormat("%d, of %s (%s in arenas)", entry.executables(),
                                      HumanBytes(entry.bytes()), HumanBytes(entry.arena_bytes()))});
  table.Add({"Launches", Outcomes(entry.counters())});
  table.Add({"Nodes patched", to_string(entry.counters().nodes_patched())});
  table.Add({"Time", Times(entry.counters())});
  return table.Render();
}

std::string Report(const v1::ExplainCacheResponse& explanation) {
  std::string text = explanation.misses().empty()
                         ? "No launch has missed the cache since its engine started.\n"
                         : "Call sites that miss: those of the last minute first, by time lost.\n";
  for (const v1::Miss& miss : explanation.misses()) text += ExplainMiss(miss);
  return absl::StrCat(text,
                      Section(3, {"WASTE", "CALL SITE", "REMEDY", "LAUNCHES", "TIME LOST"},
                              explanation.waste(), WasteRow),
                      LeftOut(explanation.engines_pending()));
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

}  // namespace stfd::ctl
