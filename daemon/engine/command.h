#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "daemon/base/recycled.h"
#include "daemon/cache/graph_cache.h"
#include "daemon/cache/statistics.h"
#include "daemon/channel/journal.h"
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
struct Command : Recycled {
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
    Extent extent;
  };

  Client* client = nullptr;
  uint64_t sequence = 0;
  // Where the answer goes: to a completion in the ring, or else to gRPC.
  std::optional<uint16_t> completion;
  uint64_t tag = 0;
  uint64_t request = 0;  // Request::serial.
  std::optional<StreamOrder> stream;

  journal::Entry* entry = nullptr;                            // Once it is admitted.
  uint64_t answer_number = 0;                                 // For Channel::HasSent.
  absl::InlinedVector<std::shared_ptr<const void>, 1> holds;  // See held.h.

  std::vector<FenceWait> waits;  // Those that are not over.
  FenceSignals signals;
  FenceSignals later_signals;  // Of later commands that have ended.
  // Its client's unfinished commands, in order.
  Command* older = nullptr;
  Command* younger = nullptr;
  absl::Status status;
  // Why it will fail when its turn comes, leaving its outputs undefined: others count on them.
  absl::Status doom;
  bool answered = false;
  bool begun = false;              // It no longer waits for the Scheduler.
  bool readmitted = false;         // An earlier engine had admitted it.
  bool inherited_failure = false;  // A status of kEngineLost speaks of that engine, not this one.
  bool spoils = false;             // Its failure leaves its outputs undefined.

  std::vector<Transfer> inputs;
  std::vector<Transfer> scalars;  // Those that are bound to arrays.
  std::optional<BoundGraph> graph;
  std::vector<Transfer> outputs;
  std::optional<Buffer> released;
  uint64_t released_id = 0;
  std::optional<Buffer> sealed;
  std::vector<Extent> defines;  // What its success makes defined, and its failure may spoil.
  std::optional<Footprint> own_footprint;  // If it touches more than the graph does.

  CachePolicy policy = CachePolicy::kAuto;
  uint64_t program = 0;  // See FingerprintOf.
  Duration deadline{};
  CallSite* call_site = nullptr;
  bool pins = false;  // Its entry was not pinned before.
  Report report;
  std::vector<Duration> times;     // By node, if it is to be drawn with them.
  std::optional<std::string> dot;  // If it is drawn.
  Instant since;  // When it entered the phase that `report` is to account for next.

  // Unfinished commands that it has hazards with.
  absl::InlinedVector<Command*, 2, RecyclingAllocator<Command*>> predecessors;
  absl::InlinedVector<Command*, 2, RecyclingAllocator<Command*>> successors;

  // The Launcher's.
  Lane* lane = nullptr;
  std::optional<uint64_t> mark;  // Once issued.
  GraphCache::Instance* instance = nullptr;
  std::unique_ptr<ArenaLease> own_arenas;  // If it has no instance.
  std::optional<LaunchStatus> launch_status;
  ProfilerRange range;
  journal::Lane* clock = nullptr;  // If nothing is ahead of it, its deadline runs from its start.
  bool late = false;               // Its loops have been asked to end for its deadline.
  bool made_room = false;          // The cache has been emptied once for its arenas.
  bool retry = false;              // It is to start again, with that room.

  void Reach(journal::Stage stage) const {
    entry->stage.store(stage, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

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
    defines.clear();
    own_footprint.reset();
  }

  const Footprint& footprint() const {
    static const Footprint kNothing;
    if (own_footprint) return *own_footprint;
    return graph ? graph->layout->footprint : kNothing;
  }
};

}  // namespace stfd
