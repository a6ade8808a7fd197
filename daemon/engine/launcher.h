#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/cache/graph_cache.h"
#include "daemon/device/device.h"
#include "daemon/engine/arena_pool.h"
#include "daemon/engine/command.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/maintenance.h"

namespace stfd {

// A queue of a device and the launches on it. Each of those depends on the one before it.
struct Lane {
  Place device = 0;
  std::unique_ptr<Queue> queue;
  std::deque<Command*> launches;
  Instant busy_since;  // Of the first.
};

// Runs the graphs of commands, each through the cache and on a lane of its Plan's device.
class Launcher {
 public:
  // `loading` holds back only the launches that are not known to be brief.
  Launcher(Machine& machine, EventLoop& loop, Maintenance& maintenance, const Maintenance& loading,
           ArenaPool& arenas);

  // For a command that has no unfinished predecessor.
  void Submit(Command& command);
  // For one that has. If they are all on one lane it joins them there at once, so that dependent
  // launches follow each other on the device without a gap. Command::lane tells.
  void Offer(Command& command);

  // Starts what can start, and passes on the commands whose graphs have ended. False if idle.
  bool Poll(absl::FunctionRef<void(Command&)> ended);
  // Ends the loops of clients that are closing.
  void CancelLoops();

  // Whether a device has faulted.
  absl::Status CheckHealth();
  // When the longest-running launch began; empty if none runs.
  std::optional<Instant> BusySince() const;
  // The same, among those that may take long.
  std::optional<Instant> LongSince(Instant now) const;
  Place LeastBusy() const;

  void SetCacheBudget(uint64_t bytes);  // Of each device.
  GraphCache::Flushed FlushCache(Place device, bool even_pinned) {
    return stations_[device].cache.Flush(even_pinned);
  }
  GraphCache::Usage CacheUsage(Place device) const { return stations_[device].cache.usage(); }

 private:
  using Decision = GraphCache::Decision;

  // What one device has.
  struct Station {
    Station(Place place, GraphCache::Destroy destroy)
        : device(place), cache(0, std::move(destroy)) {}

    const Place device;
    GraphCache cache;
    std::deque<Lane> lanes;
    std::vector<Lane*> idle;  // The last to go idle is used first, so that few are ever made.
    std::deque<Command*> ready;
    std::vector<Command*> waiting_for_room;
    std::vector<Command*> waiting_for_loading;
  };

  bool MustAwaitLoading(const Command& command) const;
  bool StartReady(Station& station);
  absl::StatusOr<Lane*> IdleLane(Station& station);
  void StopWaitingIfStalled(Station& station);
  void Extend(Lane& lane);
  Decision Decide(Command& command, const Lane& lane, GraphCache::Patience patience);
  void Start(Command& command, Lane& lane, const Decision& decision);
  Async<absl::Status> House(Command& command, const Decision& decision);
  Detached Issue(Command& command, Decision decision);
  void End(Lane& lane);
  Detached Destroy(Station& station, std::unique_ptr<CachedGraph> graph, uint64_t bytes);

  Machine& machine_;
  EventLoop& loop_;
  Maintenance& maintenance_;
  const Maintenance& loading_;
  ArenaPool& arenas_;
  std::deque<Station> stations_;  // By device.
  std::vector<Lane*> busy_;
  std::vector<Command*> ended_;
  bool was_held_ = false;
};

}  // namespace stfd
