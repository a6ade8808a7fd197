#include "daemon/engine/inquiries.h"

#include <algorithm>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/drawing.h"
#include "daemon/engine/long_launches.h"

namespace stfd {
namespace {

absl::Status DrawEntry(std::string_view id, std::span<const EntryCopy> entries,
                       const Audience& audience, channel::Answer& answer) {
  ASSIGN_OR_RETURN(const uint64_t hash, DecodeEntryId(id));
  const auto found =
      std::ranges::find(entries, hash, [](const EntryCopy& entry) { return entry.key->hash; });
  if (found == entries.end()) return absl::OkStatus();
  const Plan& plan = found->first().graph.plan();
  RETURN_IF_ERROR(
      CheckLimit("nodes in a drawing", plan.nodes.size() + plan.loops.size(), limits::kDrawnNodes));
  ASSIGN_OR_RETURN(*answer.mutable_draw()->mutable_dot(), Draw(found->GraphFor(audience), {}));
  return absl::OkStatus();
}

Instant InstantOfTrace(uint64_t nanoseconds) {
  return journal::InstantOf(static_cast<int64_t>(std::min<uint64_t>(nanoseconds, INT64_MAX)));
}

}  // namespace

Detached Inquiries::Serve(channel::Inquiry inquiry) {
  channel::FromEngine message;
  channel::Answer& answer = *message.mutable_answer();
  answer.set_serial(inquiry.serial());
  const Audience audience = AudienceOf(inquiry);
  absl::Status status;
  if (inquiry.has_flush()) {
    *answer.mutable_flush() = Flush(inquiry.flush());
  } else if (inquiry.has_pin()) {
    status = Pin(inquiry.pin(), answer);
  } else if (inquiry.has_cancel()) {
    Cancel(inquiry.cancel(), audience, answer);
  } else if (inquiry.has_trace()) {
    const LaunchLog& log = parts_.totals.log();
    const Instant after = InstantOfTrace(inquiry.trace().after_ns());
    const bool truncated = log.HasLostAnyAfter(after);
    const auto records = log.Between(after, InstantOfTrace(inquiry.trace().until_ns()));
    co_await parts_.loop.OnWorker(
        [&] { *answer.mutable_trace() = DescribeLaunches(records, audience); });
    answer.mutable_trace()->set_truncated(truncated);
  } else {
    // These keep modules loaded, so they end on this thread.
    const std::vector<EntryCopy> entries = CopyEntries();
    std::vector<SiteCopy> sites;
    if (inquiry.has_explain()) sites = CopyMissingSites(inquiry.explain().call_site(), audience);
    co_await parts_.loop.OnWorker([&] {
      if (inquiry.has_list())
        *answer.mutable_list() = ListEntries(inquiry.list(), entries, audience);
      if (inquiry.has_draw()) status = DrawEntry(inquiry.draw().id(), entries, audience, answer);
      if (inquiry.has_explain()) {
        *answer.mutable_explain() =
            Explain(std::move(sites), inquiry.explain().limit(), entries, audience);
      }
    });
  }
  if (!status.ok()) *answer.mutable_error() = ToProto(status);
  co_await parts_.loop.OnWorker([&] {
    parts_.channel.Send(message);
    message.Clear();
  });
}

Audience Inquiries::AudienceOf(const channel::Inquiry& inquiry) const {
  Audience audience{inquiry.uid(), inquiry.is_operator()};
  parts_.totals.AddNamesOfDeparted(audience.client_names);
  for (const std::unique_ptr<Client>& client : parts_.clients.all())
    audience.client_names[client->id] = client->hello.client_name();
  return audience;
}

std::vector<EntryCopy> Inquiries::CopyEntries() const {
  std::vector<EntryCopy> entries;
  for (Place device = 0; device < devices(); ++device) {
    const GraphCache& graphs = parts_.launcher.CacheOf(device).graphs();
    entries.reserve(entries.size() + graphs.usage().entries);
    graphs.ForEachEntry([&](const GraphCache::EntryFacts& facts) {
      entries.push_back({facts, &parts_.machine.device(device).info().uuid});
    });
  }
  return entries;
}

std::vector<SiteCopy> Inquiries::CopyMissingSites(const v1::CallSite& wanted,
                                                  const Audience& audience) const {
  std::vector<SiteCopy> sites;
  for (const CallSite* site : parts_.totals.Sites()) {
    if (site->last_miss.reason != CacheReason::kNone && audience.Sees(*site) &&
        site->file.ends_with(wanted.file()) &&
        (wanted.line() == 0 || wanted.line() == site->line)) {
      sites.push_back({*site, site});
    }
  }
  return sites;
}

v1::FlushCacheResponse Inquiries::Flush(const v1::FlushCacheRequest& request) {
  v1::FlushCacheResponse total;
  for (Place device = 0; device < devices(); ++device) {
    DeviceCache& cache = parts_.launcher.CacheOf(device);
    const GraphCache::Flushed flushed = cache.Flush(request.include_pinned());
    total.set_executables(total.executables() + flushed.executables);
    total.set_bytes(total.bytes() + flushed.bytes);
    total.set_pinned_entries_kept(total.pinned_entries_kept() +
                                  cache.graphs().usage().pinned_entries);
  }
  return total;
}

absl::Status Inquiries::Pin(const v1::PinCacheEntryRequest& request, channel::Answer& answer) {
  ASSIGN_OR_RETURN(const uint64_t hash, DecodeEntryId(request.id()));
  uint32_t entries = 0;
  for (Place device = 0; device < devices(); ++device) {
    DeviceCache& cache = parts_.launcher.CacheOf(device);
    const GraphCache::EntryFacts* facts = cache.graphs().FindEntry(hash);
    const auto favour = [&]() -> channel::Snapshot::Favourite& {
      return parts_.totals.Favour(facts->builder.site->uid, EntryCopy{*facts}.first().program);
    };
    if (request.unpin()) {
      if (facts != nullptr && facts->pinned) favour().set_unpinned(true);
      entries += cache.Unpin(hash) ? 1 : 0;
    } else if (facts != nullptr) {
      RETURN_IF_ERROR(CheckLimit("entries that operators have pinned",
                                 cache.graphs().standing_pins() + 1, limits::kOperatorPins));
      cache.graphs().Pin(hash);
      favour().set_pinned(true);
      ++entries;
    }
  }
  if (entries > 0) answer.mutable_pin()->set_entries(entries);
  return absl::OkStatus();
}

void Inquiries::Restore(const channel::Pins& pins) {
  for (Place device = 0; device < devices(); ++device) {
    for (const uint64_t hash : pins.entries()) parts_.launcher.CacheOf(device).graphs().Pin(hash);
  }
}

void Inquiries::Cancel(const v1::CancelClientRequest& request, const Audience& audience,
                       channel::Answer& answer) {
  Client* client = parts_.clients.Find(request.client());
  if (client == nullptr || (!audience.is_operator && client->uid != audience.uid)) return;
  v1::CancelClientResponse& response = *answer.mutable_cancel();
  // The youngest first, or it would start as soon as the one before it was out of the way.
  std::vector<uint64_t> waiting;
  for (Command* command = client->youngest; command != nullptr; command = command->older) {
    if (request.sequence() != 0 && request.sequence() != command->sequence) continue;
    if (command->lane == nullptr) {
      waiting.push_back(command->sequence);
    } else if (request.running() && CutDeadline(*command, audience.now)) {
      response.set_ending(response.ending() + 1);
    } else {
      response.set_left_running(response.left_running() + 1);
    }
  }
  response.set_cancelled(std::ranges::count_if(
      waiting, [&](uint64_t sequence) { return parts_.scheduler.Cancel(*client, sequence); }));
}

}  // namespace stfd
