#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/cache/statistics.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/channel/ring_server.h"
#include "daemon/engine/buffers.h"
#include "daemon/engine/command.h"
#include "daemon/engine/library.h"
#include "daemon/engine/memory_manager.h"
#include "daemon/engine/prepared_graph.h"

namespace stfd {

// One session, as the engine sees it. Only the engine's thread touches it. It lives until it is
// closing and nothing is unfinished.
struct Client {
  Client(uint64_t client_id, uint32_t user, uint32_t daemon_epoch, v1::Hello greeting)
      : id(client_id),
        uid(user),
        epoch(daemon_epoch),
        hello(std::move(greeting)),
        buffers(daemon_epoch) {}

  const uint64_t id;
  const uint32_t uid;
  const uint32_t epoch;
  const v1::Hello hello;
  bool closing = false;
  bool expelled = false;
  uint32_t unfinished = 0;  // Commands and other requests.
  Counters counters;

  // What it holds.
  BufferTable buffers;
  ClientMemory memory;
  ModuleTable modules;
  absl::flat_hash_map<uint64_t, std::unique_ptr<PreparedGraph>> prepared;
  PreparedGraph::OlderLayouts older_layouts{16 << 20};
  absl::flat_hash_map<uint64_t, FenceHandle> fences;
  std::unique_ptr<RingServer> ring;

  // The Sequencer's.
  uint64_t next_sequence = 1;
  std::deque<std::shared_ptr<channel::Request>> forwarded;  // Commands that came over gRPC.
  bool admitting = false;                                   // A command is with a worker.

  // The Scheduler's: commands that wait for a stream or a fence, or behind such a one.
  std::vector<std::unique_ptr<Command>> held;
  Command* youngest = nullptr;  // Of its unfinished commands.
};

}  // namespace stfd
