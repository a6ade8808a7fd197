#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/cache/graph_cache.h"
#include "daemon/device/device.h"
#include "daemon/engine/command.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/maintenance.h"

namespace stfd {

// A queue of the device and the launches on it. Each of those depends on the one before it.
struct Lane {
  std::unique_ptr<Queue> queue;
  std::deque<Command*> launches;
  Instant busy_since;  // Of the first.
};

// Runs the graphs of commands on one device, through its cache.
class Launcher {
 public:
  Launcher(Device& device, EventLoop& loop, Maintenance& maintenance);

  // For a command that has no unfinished predecessor.
  void Submit(Command& command);

  // For one that has. If they are all on one lane it joins them there at once, so that dependent
  // launches follow each other on the device without a gap. Command::lane tells.
  void Offer(Command& command);

  // Starts what can start, and passes on the commands whose graphs have ended. False if idle.
  bool Poll(absl::FunctionRef<void(Command&)> ended);

  // Whether the device has faulted.
  absl::Status CheckHealth();

  // When the longest-running launch began; empty if none runs.
  std::optional<Instant> BusySince() const;

  GraphCache& cache() { return cache_; }

 private:
  using Decision = GraphCache::Decision;

  bool StartReady();
  absl::StatusOr<Lane*> IdleLane();
  void Extend(Lane& lane);
  Decision Decide(Command& command, const Lane& lane, GraphCache::Patience patience);
  void Start(Command& command, Lane& lane, const Decision& decision);
  Detached Issue(Command& command, Decision decision);
  bool Run(Command& command, const Decision& decision, Queue& queue);
  void End(Lane& lane);
  Detached Destroy(std::unique_ptr<CachedGraph> graph, uint64_t bytes);

  Device& device_;
  EventLoop& loop_;
  Maintenance& maintenance_;
  GraphCache cache_;

  std::deque<Lane> lanes_;
  std::vector<Lane*> idle_;  // The last to go idle is used first, so that few are ever made.
  std::vector<Lane*> busy_;
  std::deque<Command*> ready_;
  std::vector<Command*> waiting_for_room_;
  std::vector<Command*> ended_;
  bool was_held_ = false;
};

}  // namespace stfd
