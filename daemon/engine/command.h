#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "daemon/cache/graph_cache.h"
#include "daemon/cache/statistics.h"
#include "daemon/device/profiler.h"
#include "daemon/engine/buffers.h"
#include "daemon/engine/fences.h"
#include "daemon/engine/graph_instance.h"
#include "daemon/engine/launch_status.h"

namespace stfd {

struct Client;
struct Lane;

// A launch, read, write, release or seal. It writes `inputs`, reads `scalars`, runs `graph`, reads
// `outputs` and frees `released`, as far as it has them. The Scheduler owns it; a worker touches
// only the part that it was handed, while the engine's thread leaves that part alone.
struct Command {
  struct StreamOrder {
    uint32_t pair = 0;
    uint32_t value = 0;
    bool ready = false;
  };

  struct Transfer {
    Location where;
    uint64_t size = 0;
    std::string bytes;
    uint32_t word = 0;  // Of a scalar: its Slot::at.
  };

  Client* client = nullptr;
  uint64_t sequence = 0;
  // Where the answer goes: to a completion in the ring, or else to gRPC.
  std::optional<uint16_t> completion;
  uint64_t tag = 0;
  std::optional<StreamOrder> stream;

  std::vector<FenceWait> waits;  // Those that are not over.
  FenceSignals signals;
  FenceSignals later_signals;  // Of later commands that have ended.
  // Its client's unfinished commands, in order.
  Command* older = nullptr;
  Command* younger = nullptr;
  absl::Status status;
  bool answered = false;

  std::vector<Transfer> inputs;
  std::vector<Transfer> scalars;  // Those that are bound to arrays.
  std::optional<BoundGraph> graph;
  std::vector<Transfer> outputs;
  std::optional<Buffer> released;
  std::optional<Buffer> sealed;
  std::optional<Footprint> own_footprint;  // If it touches more than the graph does.

  CachePolicy policy = CachePolicy::kAuto;
  Counters* call_site = nullptr;
  Report report;
  std::vector<Duration> times;     // By node, if it is to be drawn with them.
  std::optional<std::string> dot;  // If it is drawn.
  Instant since;  // When it entered the phase that `report` is to account for next.

  // Unfinished commands that it has hazards with.
  absl::InlinedVector<Command*, 2> predecessors;
  absl::InlinedVector<Command*, 2> successors;

  // The Launcher's.
  Lane* lane = nullptr;
  std::optional<uint64_t> mark;  // Once issued.
  GraphCache::Instance* instance = nullptr;
  std::unique_ptr<ArenaLease> own_arenas;  // If it has no instance.
  std::optional<LaunchStatus> launch_status;
  ProfilerRange range;

  bool HasInputs() const { return !inputs.empty() || !scalars.empty(); }

  // Adds the time since its last phase ended to `phase`.
  Instant Account(Duration& phase) {
    const Instant now = Clock::now();
    phase += now - std::exchange(since, now);
    return now;
  }

  // Before it is scheduled. Nothing of it will run, and it has no hazards.
  void Refuse(absl::Status why) {
    status = std::move(why);
    waits.clear();
    graph.reset();
    own_footprint.reset();
  }

  const Footprint& footprint() const {
    static const Footprint kNothing;
    if (own_footprint) return *own_footprint;
    return graph ? graph->layout->footprint : kNothing;
  }
};

}  // namespace stfd
