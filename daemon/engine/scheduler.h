#pragma once

#include <deque>
#include <memory>

#include "daemon/device/device.h"
#include "daemon/engine/client.h"
#include "daemon/engine/command.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/launcher.h"
#include "daemon/engine/memory_manager.h"
#include "daemon/engine/responder.h"
#include "daemon/engine/totals.h"

namespace stfd {

// Runs each command as soon as those that it has hazards with have finished.
//
// A command that waits for a client's stream is held aside, with the same client's later commands
// that conflict with it. Other clients cannot see it, so a stalled client stalls only itself.
class Scheduler {
 public:
  Scheduler(Device& device, EventLoop& loop, Launcher& launcher, MemoryManager& memory,
            Responder& responder, Totals& totals)
      : device_(device),
        loop_(loop),
        launcher_(launcher),
        memory_(memory),
        responder_(responder),
        totals_(totals) {}

  // In the client's order. The command counts in Client::unfinished already.
  void Add(std::unique_ptr<Command> command);

  // Lets go of held commands whose streams are ready, or whose client is closing.
  bool PollStreams(Client& client);

  bool Poll();

 private:
  void Schedule(std::unique_ptr<Command> command);
  void Begin(Command& command);
  void GraphEnded(Command& command);
  Detached WriteInputs(Command& command);
  Detached ReadOutputs(Command& command);
  Detached Release(Command& command);
  void Finish(Command& command);

  Device& device_;
  EventLoop& loop_;
  Launcher& launcher_;
  MemoryManager& memory_;
  Responder& responder_;
  Totals& totals_;

  // Scheduled commands own themselves, until Finish.
  std::deque<Command*> unblocked_;
  std::vector<Command*> hazards_;  // Scratch.
};

}  // namespace stfd
