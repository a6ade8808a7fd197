#pragma once

#include <deque>
#include <memory>

#include "daemon/device/device.h"
#include "daemon/engine/client.h"
#include "daemon/engine/command.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/launcher.h"
#include "daemon/engine/responder.h"
#include "daemon/engine/shared_buffers.h"
#include "daemon/engine/totals.h"

namespace stfd {

// Runs each command as soon as those that it has hazards with have finished.
//
// A command that waits for a stream or a fence is held aside, with the same client's later commands
// that conflict with it. Other clients cannot see it, so a stalled client stalls only itself.
class Scheduler {
 public:
  Scheduler(Machine& machine, EventLoop& loop, Launcher& launcher, SharedBuffers& shared,
            Responder& responder, Totals& totals)
      : machine_(machine),
        loop_(loop),
        launcher_(launcher),
        shared_(shared),
        responder_(responder),
        totals_(totals) {}

  // In the client's order. The command counts in Client::unfinished already.
  void Add(std::unique_ptr<Command> command);

  // Lets go of held commands whose waits are over, or whose client is closing.
  bool PollHeld(Client& client);

  bool Poll();

 private:
  void Schedule(std::unique_ptr<Command> command);
  void Begin(Command& command);
  void GraphEnded(Command& command);
  Detached WriteInputs(Command& command);
  Detached ReadOutputs(Command& command);
  Detached Release(Command& command);
  void Finish(Command& command);

  Machine& machine_;
  EventLoop& loop_;
  Launcher& launcher_;
  SharedBuffers& shared_;
  Responder& responder_;
  Totals& totals_;

  // Scheduled commands own themselves, until Finish.
  std::deque<Command*> unblocked_;
  std::vector<Command*> hazards_;  // Scratch.
};

}  // namespace stfd
