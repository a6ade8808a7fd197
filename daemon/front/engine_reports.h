#pragma once

#include <condition_variable>
#include <cstdint>
#include <future>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "daemon/base/clock.h"
#include "daemon/channel/channel.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/front/caller.h"
#include "daemon/front/last_minute.h"
#include "daemon/ir/counters.h"

namespace stfd {

// Asks one domain's engine what operators want to know, and keeps the last answers and the counts
// of earlier engines. Thread-safe.
class EngineReports {
 public:
  // From when an engine has taken over, until it ends.
  void Attach(Channel& channel);
  void Detach();
  // Once no more of its messages will come. Its journal has later counts than its last snapshot.
  void Retire(std::span<const Counters> by_device);

  void OnSnapshot(channel::Snapshot snapshot);
  void OnAnswer(channel::Answer answer);

  // If there is no engine, or it ends first, the answer is empty. If it is too far behind with
  // earlier ones, the future is not valid.
  std::future<channel::Answer> Ask(channel::Inquiry inquiry);
  // Asks for fresh statistics. Await gives up at the deadline; the last ones then serve.
  uint64_t RequestSnapshot();
  void AwaitSnapshot(uint64_t serial, Instant deadline);

  // Pinned entries or kept buffers.
  bool KeepsSomething();
  // When it was last known to have had a command to do.
  Instant LastBusy();
  v1::EngineStatus Status();
  void AddUsage(std::vector<channel::Snapshot::Usage>& usages);
  void Describe(const Caller& caller, v1::GetCacheStatsResponse& stats);

 private:
  // With the mutex held.
  v1::GetCacheStatsResponse Lifetime() const;

  std::mutex mutex_;
  std::condition_variable changed_;
  Channel* channel_ = nullptr;
  uint64_t snapshots_asked_ = 0;
  uint64_t inquiries_made_ = 0;
  channel::Snapshot snapshot_;
  v1::GetCacheStatsResponse retired_;  // Of earlier engines.
  LastMinute last_minute_;
  Instant last_busy_;
  std::map<uint64_t, std::promise<channel::Answer>> unanswered_;  // By serial.
};

}  // namespace stfd
