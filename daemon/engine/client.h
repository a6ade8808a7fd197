#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/cache/statistics.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/channel/ring_server.h"
#include "daemon/engine/buffers.h"
#include "daemon/engine/client_journal.h"
#include "daemon/engine/command.h"
#include "daemon/engine/held.h"
#include "daemon/engine/library.h"
#include "daemon/engine/memory_manager.h"
#include "daemon/engine/prepared_graph.h"
#include "daemon/engine/turn_queue.h"

namespace stfd {

// One session, as the engine sees it. Only the engine's thread touches it. It lives until it is
// closing and nothing is unfinished.
struct Client {
  Client(std::shared_ptr<Account> own_account, uint32_t daemon_epoch, v1::Hello greeting,
         ClientJournal own_journal)
      : id(own_account->client()),
        uid(own_account->uid()),
        epoch(daemon_epoch),
        hello(std::move(greeting)),
        priority(static_cast<Priority>(hello.priority())),
        account(std::move(own_account)),
        journal(std::move(own_journal)),
        buffers(daemon_epoch) {}

  // It counts as unfinished until the Scheduler has finished it.
  std::unique_ptr<Command> NewCommand(uint64_t sequence) {
    auto command = std::make_unique<Command>();
    command->client = this;
    command->sequence = sequence;
    command->since = Clock::now();
    ++unfinished;
    account->Add(Resource::kQueuedCommands, 1);
    return command;
  }

  const uint64_t id;
  const uint32_t uid;
  const uint32_t epoch;
  const v1::Hello hello;
  const Priority priority;
  const std::shared_ptr<Account> account;
  ClientJournal journal;
  bool closing = false;
  bool expelled = false;
  uint32_t unfinished = 0;  // Commands and other requests.
  Counters counters;

  // What it holds.
  BufferTable buffers;
  ClientMemory memory;
  ModuleTable modules;
  absl::flat_hash_map<uint64_t, std::shared_ptr<HeldGraph>> prepared;
  PreparedGraph::OlderLayouts older_layouts{0};  // Clients sets its limit.
  absl::flat_hash_map<uint64_t, std::shared_ptr<HeldFence>> fences;
  // Shared by its FenceRights, which can outlive their ids.
  const std::shared_ptr<void> fence_rights = std::make_shared<char>();
  std::unique_ptr<RingServer> ring;

  // The Sequencer's.
  uint64_t next_sequence = 1;
  std::deque<std::shared_ptr<channel::Request>> forwarded;  // Commands that came over gRPC.
  bool admitting = false;                                   // A command is with a worker.
  std::map<uint64_t, Keepsake> cancelled;                   // By sequence, until they are admitted.

  RecordContents record;  // Of the launch that is being admitted. Kept for its memory.
  Instant last_launch;    // Through the ring.

  // The Scheduler's: commands that wait for a stream or a fence, or behind such a one.
  std::vector<std::unique_ptr<Command>> held;
  Command* youngest = nullptr;  // Of its unfinished commands.

  std::vector<Contender> contenders;  // The Launcher's, by device.
};

}  // namespace stfd
