#pragma once

#include <memory>

#include "daemon/base/recycled.h"
#include "daemon/device/device.h"
#include "daemon/engine/client.h"
#include "daemon/engine/command.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/launcher.h"
#include "daemon/engine/responder.h"
#include "daemon/engine/shared_buffers.h"
#include "daemon/engine/totals.h"
#include "daemon/engine/undefined_bytes.h"

namespace stfd {

// Runs each command as soon as those that it has hazards with have finished.
//
// A command that waits for a stream or a fence is held aside, with the same client's later commands
// that conflict with it. Other clients cannot see it, so a stalled client stalls only itself.
class Scheduler {
 public:
  Scheduler(Machine& machine, EventLoop& loop, Launcher& launcher, MemoryManager& memory,
            SharedBuffers& shared, UndefinedBytes& undefined, Vault& vault, Responder& responder,
            Totals& totals)
      : machine_(machine),
        loop_(loop),
        launcher_(launcher),
        memory_(memory),
        shared_(shared),
        undefined_(undefined),
        vault_(vault),
        responder_(responder),
        totals_(totals) {}

  // In the client's order. The command counts in Client::unfinished already.
  void Add(std::unique_ptr<Command> command);

  // Lets go of held commands whose waits are over, or whose client is closing.
  bool PollHeld(Client& client);

  bool Poll(Instant now);

  // False if it has started or ended, or is a release or a seal.
  bool Cancel(Client& client, uint64_t sequence);

 private:
  void Reconsider(Client& client);
  void Schedule(std::unique_ptr<Command> command);
  void Begin(Command& command);
  void GraphEnded(Command& command);
  Detached WriteInputs(Command& command);
  Detached ReadOutputs(Command& command);
  Detached Release(Command& command);
  Detached Seal(Command& command);
  void NoteWhatIsDefined(const Command& command);
  void Finish(Command& command);

  Machine& machine_;
  EventLoop& loop_;
  Launcher& launcher_;
  MemoryManager& memory_;
  SharedBuffers& shared_;
  UndefinedBytes& undefined_;
  Vault& vault_;
  Responder& responder_;
  Totals& totals_;

  // Scheduled commands own themselves, until Finish.
  RecycledDeque<Command*> unblocked_;
  std::vector<Command*> hazards_;  // Scratch.
};

}  // namespace stfd
