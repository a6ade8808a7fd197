#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/engine/arena_pool.h"
#include "daemon/engine/command.h"
#include "daemon/engine/device_cache.h"
#include "daemon/engine/lanes.h"
#include "daemon/engine/maintenance.h"
#include "daemon/engine/probation.h"
#include "daemon/engine/turn_queue.h"
#include "daemon/engine/undefined_bytes.h"

namespace stfd {

// Runs the graphs of commands, each through the cache and on a lane of its Plan's device.
class Launcher {
 public:
  struct Parts {
    Machine& machine;
    EventLoop& loop;
    Maintenance& maintenance;
    const Maintenance& loading;  // It holds back only the launches that are not known to be brief.
    MemoryManager& memory;
    ArenaPool& arenas;
    const UndefinedBytes& undefined;
    Probation& probation;
    journal::Domain& journal;
  };

  explicit Launcher(const Parts& parts);

  // For a command that has no unfinished predecessor.
  void Submit(Command& command);
  // For one that has. If they are all on one lane it joins them there at once, so that dependent
  // launches follow each other on the device without a gap. Command::lane tells.
  void Offer(Command& command);
  // For one that was submitted, is on no lane, and has got an error since.
  void Withdraw(Command& command);

  // Starts what can start, and passes on the commands whose graphs have ended. False if idle.
  bool Poll(Instant now, absl::FunctionRef<void(Command&)> ended);
  // If so, no event announces what Poll will find.
  bool MustBePolled() const;
  // Whether a client that is still busy launches what fills a device.
  bool IsCongested() const;
  // Ends the loops of clients that are closing.
  void CancelLoops();
  // Once it has nothing unfinished.
  void ClientLeft(Client& client);

  // Whether a device has faulted.
  absl::Status CheckHealth();
  const std::vector<Lane*>& busy() const { return busy_; }
  // When the longest-running launch began; empty if none runs.
  std::optional<Instant> BusySince() const;
  // The same, among those that may take long.
  std::optional<Instant> LongSince(Instant now) const;
  Place LeastBusy() const;
  bool HasPins() const {
    return std::ranges::any_of(stations_, [](const Station& one) { return one.cache.HasPins(); });
  }

  void SetCacheBudget(uint64_t bytes);  // Of each device.
  // Of that device, or for kHost of all.
  void EvictIdle(Place place);
  DeviceCache& CacheOf(Place device) { return stations_[device].cache; }

 private:
  using Decision = GraphCache::Decision;

  // What one device has.
  struct Station {
    Station(Place place, const Parts& parts, GraphCache::Destroy destroy)
        : device(place),
          cache(parts.journal, std::move(destroy)),
          lanes(place, parts.machine.device(place), parts.journal, parts.loop),
          turns(place, parts.journal.turns[place]) {}

    const Place device;
    DeviceCache cache;
    Lanes lanes;
    TurnQueue turns;
    std::vector<Command*> waiting_for_room;
    std::vector<Command*> waiting_for_loading;
  };

  Station& StationOf(const Command& command) { return stations_[command.graph->plan().device]; }
  bool MustAwaitLoading(const Command& command) const;
  bool MayStart(const Station& station, const Command& command);
  bool StartReady(Station& station);
  absl::Status StartOrPark(Station& station, Command& command);
  void Unpark(Station& station, std::vector<Command*>& parked);
  void StopWaitingIfStalled(Station& station);
  bool MayFollow(const Lane& lane, const Command& next);
  void Extend(Lane& lane);
  void Start(Command& command, Lane& lane, const Decision& decision);
  Async<absl::Status> House(Command& command, const Decision& decision);
  Detached Issue(Command& command, Decision decision);
  void End(Lane& lane);
  Detached RetryWithRoom(Command& command);
  Detached Destroy(Station& station, std::unique_ptr<CachedGraph> graph, uint64_t bytes);

  const Parts parts_;
  std::deque<Station> stations_;  // By device.
  std::vector<Lane*> busy_;
  std::vector<Command*> ended_;
  bool was_held_ = false;
  Instant now_;  // Of the latest Poll.
  Instant next_shares_;
};

}  // namespace stfd
