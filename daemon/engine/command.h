#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "daemon/cache/graph_cache.h"
#include "daemon/cache/statistics.h"
#include "daemon/engine/buffers.h"
#include "daemon/engine/graph_instance.h"

namespace stfd {

struct Client;
struct Lane;

// A launch, read, write or release. It writes `inputs`, runs `graph`, reads `outputs` and frees
// `released`, as far as it has them. The Scheduler owns it; a worker touches only the part that
// it was handed, while the engine's thread leaves that part alone.
struct Command {
  struct StreamOrder {
    uint32_t pair = 0;
    uint32_t value = 0;
    bool ready = false;
  };

  struct Transfer {
    uint64_t address = 0;
    uint64_t size = 0;
    bool on_host = false;
    std::string bytes;
  };

  Client* client = nullptr;
  uint64_t sequence = 0;
  // Where the answer goes: to a completion in the ring, or else to gRPC.
  std::optional<uint16_t> completion;
  uint64_t tag = 0;
  std::optional<StreamOrder> stream;

  absl::Status status;
  bool answered = false;

  std::vector<Transfer> inputs;
  std::optional<BoundGraph> graph;
  std::vector<Transfer> outputs;
  std::optional<Buffer> released;
  std::optional<Footprint> own_footprint;  // If it touches more than the graph does.

  CachePolicy policy = CachePolicy::kAuto;
  Counters* call_site = nullptr;
  Report report;
  Instant since;  // When it entered the phase that `report` is to account for next.

  // Unfinished commands that it has hazards with.
  absl::InlinedVector<Command*, 2> predecessors;
  absl::InlinedVector<Command*, 2> successors;

  // The Launcher's.
  Lane* lane = nullptr;
  std::optional<uint64_t> mark;  // Once issued.
  GraphCache::Instance* instance = nullptr;

  const Footprint& footprint() const {
    static const Footprint kNothing;
    if (own_footprint) return *own_footprint;
    return graph ? graph->layout->footprint : kNothing;
  }
};

}  // namespace stfd
