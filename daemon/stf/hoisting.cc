#include "daemon/stf/hoisting.h"

#include <algorithm>
#include <span>

#include "absl/container/flat_hash_map.h"

namespace stfd {
namespace {

// What a body does with one group.
struct Summary {
  Use first;  // With the access and the strides that all need, and the place that the first has.
  bool written = false;
  bool uniform = true;   // All uses can share one replica.
  bool settled = false;  // Nothing in the body makes its replicas stale.
  bool added = false;
};

}  // namespace

Hoisting PlanHoisting(const LinkedProgram& program, const Frame& frame, const Itinerary& itinerary,
                      const OverlapIndex& overlaps, uint32_t begin) {
  const Job& loop = itinerary.jobs[begin];
  const Operation& operation = program.OperationOf(loop.task);
  const bool surely_runs =
      operation.kind == OpKind::kRepeat && frame.ValueOf(program, operation.sizes[0]) > 0;
  const auto for_each_use = [&](auto visit) {
    for (const Job& job : std::span(itinerary.jobs).subspan(begin + 1, loop.partner - begin)) {
      for (const Use& use : itinerary.UsesOf(job)) {
        const Datum& datum = itinerary.data[use.datum];
        const Itinerary::Lifetime& lifetime = itinerary.lifetimes[datum.view];
        const bool local = lifetime.first_job > begin && lifetime.last_job < loop.partner;
        if (!local && !datum.region.Empty()) visit(job, use, itinerary.aliases.group[use.datum]);
      }
    }
  };

  absl::flat_hash_map<uint32_t, Summary> summaries;
  for_each_use([&](const Job& job, const Use& use, uint32_t group) {
    const auto [entry, added] = summaries.try_emplace(group, Summary{use});
    Summary& summary = entry->second;
    // What the first round is sure to overwrite need not be brought.
    if (added && (!surely_runs || job.loop != begin)) summary.first.access = Access::kRead;
    if (summary.first.place == Use::kAnywhere) summary.first.place = use.place;
    summary.written |= Writes(use.access);
    summary.first.keeps_strides |= use.keeps_strides;
    summary.first.next_job = use.next_job;
    summary.uniform &= (use.place == Use::kAnywhere || use.place == summary.first.place) &&
                       itinerary.data[use.datum].Matches(itinerary.data[summary.first.datum]);
  });

  Hoisting result;
  for (auto& entry : summaries) {
    Summary& summary = entry.second;
    const OverlapIndex::Pairs others = overlaps.Of(entry.first);
    result.effort += others.size();
    summary.settled =
        (summary.uniform || !summary.written) &&
        std::ranges::none_of(others, [&](const auto& pair) {
          const auto other = summaries.find(pair.second);
          return other != summaries.end() && (summary.written || other->second.written);
        });
  }

  for_each_use([&](const Job& /*job*/, const Use& use, uint32_t group) {
    Summary& summary = summaries.at(group);
    if (!summary.settled) {
      if (Writes(use.access)) result.kept_at_home.push_back(use.datum);
    } else if (!summary.written) {
      if (use.place != Use::kAnywhere) result.hoisted.push_back(use);
    } else if (!std::exchange(summary.added, true)) {
      result.hoisted.push_back(summary.first);
      result.hoisted.back().access = summary.first.access | Access::kWrite;
    }
  });
  return result;
}

}  // namespace stfd
