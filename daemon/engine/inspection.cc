#include "daemon/engine/inspection.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <tuple>

#include "daemon/channel/rankings.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/drawing.h"
#include "daemon/stf/key_words.h"

namespace stfd {
namespace {

static_assert(static_cast<int>(EvictionCause::kMemory) == v1::EVICTION_CAUSE_MEMORY);
static_assert(static_cast<int>(WasteKind::kTooLarge) == v1::WASTE_KIND_TOO_LARGE);

v1::CacheEntry DescribeEntry(const EntryCopy& entry, const Audience& audience) {
  const BoundGraph& graph = entry.first().graph;
  v1::CacheEntry row;
  row.set_id(EntryId(entry.key->hash));
  row.set_device(*entry.device);
  *row.mutable_origin() = audience.OriginOf(entry.builder);
  if (audience.SeesLabelsOf(entry.builder)) row.set_graph(graph.labels->graph());
  row.set_nodes(graph.plan().nodes.size());
  row.set_edges(graph.plan().edges);
  row.set_executables(entry.executables);
  row.set_bytes(entry.bytes);
  row.set_arena_bytes(entry.executables * graph.plan().total_arena_bytes);
  row.set_pinned(entry.pinned);
  *row.mutable_counters() = ToProto(entry.counters);
  row.set_age_ns(Nanoseconds(audience.now - entry.built));
  row.set_idle_ns(Nanoseconds(audience.now - entry.used));
  return row;
}

// Among equals, one that the same line has built, and then the one that was used last.
const EntryCopy* FindNearest(const PlanKey& key, const CallSite* site,
                             std::span<const EntryCopy> entries) {
  const KeyParts parts(key);
  const EntryCopy* nearest = nullptr;
  std::tuple<uint64_t, bool, Duration> best;
  for (const EntryCopy& entry : entries) {
    if (entry.key->hash == key.hash) continue;
    const std::tuple rank(parts.DistanceTo(KeyParts(*entry.key)), entry.builder.site != site,
                          -entry.used.time_since_epoch());
    if (nearest == nullptr || rank < best) std::tie(nearest, best) = std::pair(&entry, rank);
  }
  return nearest;
}

void DescribeNearest(const SiteCopy& site, std::span<const EntryCopy> entries,
                     const Audience& audience, v1::Miss& miss) {
  const auto own = std::ranges::find(entries, site.last_miss.hash,
                                     [](const EntryCopy& entry) { return entry.key->hash; });
  const std::shared_ptr<const PlanKey> key =
      own != entries.end() ? own->key : site.last_miss.key.lock();
  const EntryCopy* nearest = key != nullptr ? FindNearest(*key, site.original, entries) : nullptr;
  if (nearest == nullptr) return;
  auto [node, text] = KeyParts(*key).FirstDifference(KeyParts(*nearest->key));
  if (node) {
    const BoundGraph named = (own != entries.end() ? *own : *nearest).GraphFor(audience);
    text = absl::StrCat("node ", *node, " (", NameOfStep(named, named.plan().nodes[*node]),
                        own != entries.end() ? "): " : ", there): ", text);
  }
  miss.mutable_nearest()->set_id(EntryId(nearest->key->hash));
  *miss.mutable_nearest()->mutable_origin() = audience.OriginOf(nearest->builder);
  miss.mutable_nearest()->set_difference(ValidUtf8(text, 4 * limits::kNameBytes));
}

v1::Miss DescribeMiss(const SiteCopy& site, const Audience& audience) {
  const CallSite::Miss& last = site.last_miss;
  v1::Miss miss;
  *miss.mutable_origin() = audience.OriginOf({last.client, site.original});
  *miss.mutable_counters() = ToProto(site.counters);
  miss.set_reason(static_cast<v1::CacheReason>(last.reason));
  miss.set_age_ns(Nanoseconds(audience.now - last.when));
  miss.set_id(EntryId(last.hash));
  miss.set_lost_ns(Nanoseconds(site.lost));
  if (!last.eviction) return miss;
  v1::Eviction& eviction = *miss.mutable_eviction();
  eviction.set_cause(static_cast<v1::EvictionCause>(last.eviction->cause));
  eviction.set_age_ns(Nanoseconds(audience.now - last.eviction->when));
  if (last.eviction->by.site != nullptr)
    *eviction.mutable_by() = audience.OriginOf(last.eviction->by);
  return miss;
}

}  // namespace

BoundGraph EntryCopy::GraphFor(const Audience& audience) const {
  BoundGraph graph = first().graph;
  if (!audience.SeesLabelsOf(builder)) graph.labels = std::make_shared<const v1::Labels>();
  return graph;
}

v1::ListCacheEntriesResponse ListEntries(const v1::ListCacheEntriesRequest& request,
                                         std::span<const EntryCopy> entries,
                                         const Audience& audience) {
  v1::ListCacheEntriesResponse response;
  for (const EntryCopy& entry : entries) {
    if ((entry.pinned || !request.pinned()) && EntryId(entry.key->hash).starts_with(request.id()))
      *response.add_entries() = DescribeEntry(entry, audience);
  }
  response.set_matches(response.entries_size());
  Rank(request, response);
  return response;
}

v1::ExplainCacheResponse Explain(std::vector<SiteCopy> sites, uint32_t limit,
                                 std::span<const EntryCopy> entries, const Audience& audience) {
  std::ranges::sort(sites, std::greater(), [&](const SiteCopy& site) {
    return UrgencyOfMiss(Nanoseconds(audience.now - site.last_miss.when), Nanoseconds(site.lost));
  });
  v1::ExplainCacheResponse response;
  for (const SiteCopy& site : sites) {
    if (std::cmp_less(response.misses_size(), limit)) {
      v1::Miss& miss = *response.add_misses() = DescribeMiss(site, audience);
      DescribeNearest(site, entries, audience, miss);
    }
    for (int kind = 1; const CallSite::Waste& waste : site.waste) {
      if (waste.launches > 0) {
        v1::Waste& row = *response.add_waste();
        *row.mutable_origin() = audience.OriginOf({site.last_miss.client, site.original});
        row.set_kind(static_cast<v1::WasteKind>(kind));
        row.set_launches(waste.launches);
        row.set_lost_ns(Nanoseconds(waste.lost));
      }
      ++kind;
    }
  }
  Rank(limit, response);
  return response;
}

v1::GetTraceResponse DescribeLaunches(std::span<const LaunchLog::Record> records,
                                      const Audience& audience) {
  v1::GetTraceResponse response;
  for (const LaunchLog::Record& record : records) {
    if (!audience.Sees(*record.requester.site)) continue;
    v1::TracedLaunch& launch = *response.add_launches();
    *launch.mutable_origin() = audience.OriginOf(record.requester);
    launch.set_sequence(record.sequence);
    const std::string_view name(record.graph.data(),
                                strnlen(record.graph.data(), record.graph.size()));
    if (audience.SeesLabelsOf(record.requester)) launch.set_graph(ValidUtf8(name, name.size()));
    launch.set_id(EntryId(record.hash));
    launch.set_device(record.device);
    launch.set_ended_ns(journal::Ticks(record.ended));
    launch.set_failed(record.failed);
    *launch.mutable_report() = ToProto(Report{.outcome = record.outcome,
                                              .reason = record.reason,
                                              .nodes = record.nodes,
                                              .queued = record.queued,
                                              .building = record.building,
                                              .running = record.running});
  }
  return response;
}

}  // namespace stfd
