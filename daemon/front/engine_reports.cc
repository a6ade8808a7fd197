#include "daemon/front/engine_reports.h"

#include <algorithm>
#include <utility>

#include "daemon/channel/rankings.h"
#include "daemon/channel/wire.h"
#include "daemon/front/statistics.h"
#include "daemon/quota/ledger.h"

namespace stfd {
namespace {

bool HasCommands(const channel::Snapshot& snapshot) {
  constexpr auto kQueued = static_cast<int>(Resource::kQueuedCommands);
  return std::ranges::any_of(snapshot.accounts(), [](const channel::Snapshot::Usage& usage) {
    return usage.used_size() > kQueued && usage.used(kQueued) > 0;
  });
}

uint64_t LaunchesIn(const channel::Snapshot& snapshot) {
  uint64_t launches = 0;
  for (const v1::DeviceCacheStats& device : snapshot.cache().devices())
    launches += stfd::LaunchesIn(device.counters());
  return launches;
}

}  // namespace

void EngineReports::Attach(Channel& channel) {
  const std::scoped_lock lock(mutex_);
  channel_ = &channel;
}

void EngineReports::Detach() {
  const std::scoped_lock lock(mutex_);
  channel_ = nullptr;
  for (auto& [serial, promise] : std::exchange(unanswered_, {})) promise.set_value({});
  changed_.notify_all();
}

// The accounts stay, because what they count outlives the engine.
void EngineReports::Retire(std::span<const Counters> by_device) {
  const std::scoped_lock lock(mutex_);
  last_minute_.BeforeChange(Clock::now(), [this] { return Lifetime(); });
  for (size_t at = 0;
       v1::DeviceCacheStats& device : *snapshot_.mutable_cache()->mutable_devices()) {
    if (at == by_device.size()) break;
    const uint64_t evictions = device.counters().evictions();
    *device.mutable_counters() = ToProto(by_device[at]);
    device.mutable_counters()->set_evictions(std::max(evictions, by_device[at++].evictions));
  }
  stfd::Retire(std::move(*snapshot_.mutable_cache()), retired_);
  snapshot_.clear_cache();
  snapshot_.clear_engine();
}

void EngineReports::OnSnapshot(channel::Snapshot snapshot) {
  const std::scoped_lock lock(mutex_);
  const Instant now = Clock::now();
  last_minute_.BeforeChange(now, [this] { return Lifetime(); });
  if (HasCommands(snapshot_) || LaunchesIn(snapshot) != LaunchesIn(snapshot_)) last_busy_ = now;
  snapshot.set_serial(std::max(snapshot.serial(), snapshot_.serial()));
  snapshot_ = std::move(snapshot);
  changed_.notify_all();
}

void EngineReports::OnAnswer(channel::Answer answer) {
  const std::scoped_lock lock(mutex_);
  if (auto asked = unanswered_.extract(answer.serial()))
    asked.mapped().set_value(std::move(answer));
}

std::future<channel::Answer> EngineReports::Ask(channel::Inquiry inquiry) {
  constexpr size_t kMostUnanswered = 64;
  std::promise<channel::Answer> promise;
  std::future<channel::Answer> answer = promise.get_future();
  const std::scoped_lock lock(mutex_);
  if (channel_ == nullptr) {
    promise.set_value({});
    return answer;
  }
  if (unanswered_.size() == kMostUnanswered) return {};
  inquiry.set_serial(++inquiries_made_);
  channel::ToEngine message;
  *message.mutable_inquiry() = std::move(inquiry);
  channel_->Send(message);
  unanswered_.emplace(inquiries_made_, std::move(promise));
  return answer;
}

uint64_t EngineReports::RequestSnapshot() {
  const std::scoped_lock lock(mutex_);
  if (channel_ == nullptr) return 0;
  channel::ToEngine message;
  message.set_send_snapshot(++snapshots_asked_);
  channel_->Send(message);
  return snapshots_asked_;
}

void EngineReports::AwaitSnapshot(uint64_t serial, Instant deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline,
                      [&] { return channel_ == nullptr || snapshot_.serial() >= serial; });
}

bool EngineReports::KeepsSomething() {
  const std::scoped_lock lock(mutex_);
  return snapshot_.engine().kept_buffers() > 0 ||
         std::ranges::any_of(snapshot_.cache().devices(), &v1::DeviceCacheStats::pinned_entries);
}

Instant EngineReports::LastBusy() {
  const std::scoped_lock lock(mutex_);
  return HasCommands(snapshot_) ? Clock::now() : last_busy_;
}

v1::EngineStatus EngineReports::Status() {
  const std::scoped_lock lock(mutex_);
  return snapshot_.engine();
}

void EngineReports::AddUsage(std::vector<channel::Snapshot::Usage>& usages) {
  const std::scoped_lock lock(mutex_);
  usages.insert(usages.end(), snapshot_.accounts().begin(), snapshot_.accounts().end());
}

v1::GetCacheStatsResponse EngineReports::Lifetime() const {
  v1::GetCacheStatsResponse totals = retired_;
  Accumulate(snapshot_.cache(), totals);
  return totals;
}

void EngineReports::Describe(const Caller& caller, v1::GetCacheStatsResponse& stats) {
  std::unique_lock lock(mutex_);
  v1::GetCacheStatsResponse totals = retired_;
  const v1::GetCacheStatsResponse current = snapshot_.cache();
  const LastMinute last_minute = last_minute_;
  lock.unlock();
  Accumulate(current, totals);
  last_minute.Fill(Clock::now(), totals);
  Accumulate(totals, stats);
  KeepUsers(stats, [&](uint32_t uid) { return caller.Sees(uid); });
}

}  // namespace stfd
