#include "daemon/engine/scheduler.h"

#include <algorithm>
#include <cstring>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/byte_access.h"
#include "daemon/engine/drawing.h"
#include "daemon/engine/session_ended.h"

namespace stfd {
namespace {

bool MustBeHeld(const Command& command, const std::vector<std::unique_ptr<Command>>& earlier) {
  if (command.client->closing) return false;
  if ((command.stream && !command.stream->ready) || !command.waits.empty()) return true;
  return std::ranges::any_of(earlier.rbegin(), earlier.rend(), [&](const auto& other) {
    return command.footprint().ConflictsWith(other->footprint());
  });
}

// True if one of them has only now been reached, or has broken.
bool NoticeFences(Command& command) {
  const auto reached = [](const FenceWait& wait) { return wait.fence->state.value >= wait.value; };
  const bool changed = std::erase_if(command.waits, reached) > 0;
  for (const FenceWait& wait : command.waits) {
    if (!wait.fence->IsBroken()) continue;
    command.Refuse(Fail(ErrorKind::kFenceBroken, "a fence stopped at ", wait.fence->state.value,
                        " and will not reach ", wait.value, ": ", wait.fence->WhyBroken()));
    return true;
  }
  return changed;
}

// True if the stream has only now become ready.
bool NoticeStream(Command& command) {
  if (!command.stream || command.stream->ready) return false;
  return command.stream->ready =
             command.client->ring->StreamReady(command.stream->pair, command.stream->value);
}

absl::Status SealedError(const Command& command) {
  const auto refusal = [](std::string_view what) {
    return Fail(ErrorKind::kPermissionDenied, what, " would write a buffer that is sealed");
  };
  if (!command.graph) return refusal("the command");
  const Program& program = command.graph->program();
  for (uint32_t task = 0; task < program.tasks.size(); ++task) {
    const Operation& operation = program.OperationOf(task);
    for (size_t i = 0; i < operation.parameters.size(); ++i) {
      if (!Writes(operation.parameters[i].access)) continue;
      const View& view =
          command.graph->layout->frame.ViewOf(program, program.ArgumentsOf(program.tasks[task])[i]);
      if (view.backing != nullptr &&
          view.backing->IsSealed(Region::Of(view.identity, view.geometry))) {
        return Labelled(*command.graph->labels,
                        InTask(task, refusal(DescribeParameter(operation, i))));
      }
    }
  }
  return refusal("an input of the launch");
}

// Handing these to a worker would take longer than doing them.
bool AreQuick(const std::vector<Command::Transfer>& transfers) {
  constexpr uint64_t kSmall = 64 << 10;
  uint64_t bytes = 0;
  for (const Command::Transfer& transfer : transfers) {
    if (transfer.where.place != kHost) return false;
    bytes += transfer.size;
  }
  return bytes <= kSmall;
}

absl::Status Read(Machine& machine, std::vector<Command::Transfer>& outputs) {
  for (Command::Transfer& output : outputs) {
    output.bytes.resize(output.size);
    RETURN_IF_ERROR(ReadBytes(machine, output.where, output.bytes));
  }
  return absl::OkStatus();
}

absl::Status TakeInputs(Machine& machine, Command& command) {
  for (const Command::Transfer& input : command.inputs)
    RETURN_IF_ERROR(WriteBytes(machine, input.where, input.bytes));
  if (command.scalars.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Read(machine, command.scalars));
  auto words = CopyOf(*command.graph->scalars);
  for (const Command::Transfer& scalar : command.scalars) {
    std::memcpy(&((*words)[scalar.word] = 0), scalar.bytes.data(), scalar.size);
  }
  command.graph->scalars = std::move(words);
  return absl::OkStatus();
}

// Its signals go to the command before it, if that is still unfinished.
void LeaveOrder(Command& command) {
  (command.younger != nullptr ? command.younger->older : command.client->youngest) = command.older;
  if (command.older != nullptr) command.older->younger = command.younger;
  if (command.signals.empty() && command.later_signals.empty()) return;
  command.signals.Append(std::move(command.later_signals));
  if (command.older == nullptr) return command.signals.Fire();
  command.older->later_signals.Append(std::move(command.signals));
  command.client->journal.NoteLaterSignals(*command.older);
}

}  // namespace

void Scheduler::Add(std::unique_ptr<Command> command) {
  command->older = std::exchange(command->client->youngest, command.get());
  if (command->older != nullptr) command->older->younger = command.get();
  // A refusal is told at once. Its stream is released in turn, or it would overtake earlier
  // launches.
  if (!command->status.ok()) command->Refuse(command->status);
  NoticeFences(*command);
  if (!command->status.ok()) responder_.Answer(*command);
  NoticeStream(*command);
  auto& held = command->client->held;
  if (MustBeHeld(*command, held)) return held.push_back(std::move(command));
  Schedule(std::move(command));
}

bool Scheduler::PollHeld(Client& client) {
  if (client.held.empty()) return false;
  bool changed = client.closing;
  for (const auto& command : client.held) {
    changed |= NoticeStream(*command);
    changed |= NoticeFences(*command);
    if (!command->status.ok()) responder_.Answer(*command);
  }
  if (changed) Reconsider(client);
  return changed;
}

void Scheduler::Reconsider(Client& client) {
  for (auto& command : std::exchange(client.held, {})) {
    if (MustBeHeld(*command, client.held)) {
      client.held.push_back(std::move(command));
    } else {
      Schedule(std::move(command));
    }
  }
}

bool Scheduler::Cancel(Client& client, uint64_t sequence) {
  Command* command = client.youngest;
  while (command != nullptr && (command->sequence != sequence || command->answered))
    command = command->older;
  if (command == nullptr || command->entry->stage != journal::Stage::kAdmitted ||
      command->lane != nullptr || command->released || command->sealed || !command->status.ok()) {
    return false;
  }
  const bool held = std::ranges::count(client.held, command, &std::unique_ptr<Command>::get) > 0;
  // One that is scheduled keeps its place, since those behind it count on it for their order.
  held ? command->Refuse(Cancelled()) : void(command->status = Cancelled());
  responder_.Answer(*command);
  if (held) {
    Reconsider(client);
  } else if (command->begun) {
    launcher_.Withdraw(*command);
  }
  return true;
}

void Scheduler::Schedule(std::unique_ptr<Command> owned) {
  Command& command = *owned.release();
  // Here and not at admission, because a seal may come while a command is held.
  if (command.sealed) {
    if (!command.client->closing) command.sealed->SetSealed(true);
  } else if (!command.released &&
             std::ranges::any_of(command.footprint().parts(), [](const Footprint::Part& part) {
               return part.backing->WritesSealed(part);
             })) {
    command.Refuse(SealedError(command));
  }
  hazards_.clear();
  for (const Footprint::Part& part : command.footprint().parts()) {
    part.backing->FindHazards(part, hazards_);
    // Nothing needs to wait for a release.
    if (!command.released) part.backing->Add(&command, part);
  }
  for (Command* earlier : hazards_) {
    if (!earlier->successors.empty() && earlier->successors.back() == &command) continue;
    earlier->successors.push_back(&command);
    command.predecessors.push_back(earlier);
  }
  if (command.predecessors.empty()) return Begin(command);
  launcher_.Offer(command);
}

void Scheduler::Begin(Command& command) {
  command.begun = true;
  if (command.released) {
    Release(command);
    return;
  }
  if (command.status.ok() && command.client->closing) {
    command.status = SessionEnded();
    // An earlier engine may have died halfway through its inputs, and others may share them.
    command.spoils = !command.inputs.empty() && command.entry->stage != journal::Stage::kAdmitted;
  }
  if (command.status.ok() && (!command.doom.ok() || !undefined_.empty())) {
    command.status = command.doom.ok() ? undefined_.Check(command) : command.doom;
    command.spoils = !command.status.ok();
    if (command.spoils && command.sealed) command.sealed->SetSealed(false);
  }

  if (!command.status.ok()) {
    Finish(command);
  } else if (command.sealed) {
    Seal(command);
  } else if (command.graph && !command.HasInputs()) {
    launcher_.Submit(command);
  } else {
    WriteInputs(command);
  }
}

Detached Scheduler::WriteInputs(Command& command) {
  command.Reach(journal::Stage::kBegun);
  if (AreQuick(command.inputs) && AreQuick(command.scalars)) {
    command.status = TakeInputs(machine_, command);
  } else {
    co_await loop_.OnWorker([&] { command.status = TakeInputs(machine_, command); });
  }
  if (!command.status.ok()) {
    command.spoils = true;
    Finish(command);
  } else if (command.graph) {
    launcher_.Submit(command);
  } else {
    ReadOutputs(command);
  }
}

void Scheduler::GraphEnded(Command& command) {
  if (command.lane != nullptr) totals_.Count(command);
  if (!command.status.ok()) {
    // These two say what went wrong where, and a client may want to look at the rest.
    const ErrorKind kind = KindOf(command.status);
    command.spoils = command.entry->stage == journal::Stage::kStarted &&
                     kind != ErrorKind::kOutOfBounds && kind != ErrorKind::kNotPositiveDefinite;
    return Finish(command);
  }
  if (command.outputs.empty() && !command.dot) return Finish(command);
  ReadOutputs(command);
}

Detached Scheduler::ReadOutputs(Command& command) {
  if (command.dot && command.graph) {
    absl::StatusOr<std::string> dot;
    co_await loop_.OnWorker([&] { dot = Draw(*command.graph, command.times); });
    command.status = dot.status();
    if (!dot.ok()) co_return Finish(command);
    command.dot = *std::move(dot);
  }
  if (AreQuick(command.outputs)) {
    command.status = Read(machine_, command.outputs);
  } else {
    co_await loop_.OnWorker([&] { command.status = Read(machine_, command.outputs); });
  }
  Finish(command);
}

Detached Scheduler::Release(Command& command) {
  command.Reach(journal::Stage::kBegun);
  vault_.Erase(channel::Record::KIND_BUFFER, command.released_id);
  command.status = co_await shared_.Free(*command.client, *command.released);
  Finish(command);
}

Detached Scheduler::Seal(Command& command) {
  command.Reach(journal::Stage::kBegun);
  command.status = co_await memory_.Seal(*command.sealed);
  shared_.NoteSealed(*command.sealed);
  Finish(command);
}

// Before the outcome is noted, after which no engine would work it out again.
void Scheduler::NoteWhatIsDefined(const Command& command) {
  responder_.DieIfFatal(command.status);
  if (command.spoils) undefined_.Spoil(command);
  if (command.status.ok()) undefined_.Define(command.defines);
  vault_.Secure();
}

void Scheduler::Finish(Command& command) {
  const std::unique_ptr<Command> owned(&command);
  Client& client = *command.client;
  if (command.spoils || !command.defines.empty()) NoteWhatIsDefined(command);
  responder_.Answer(command);
  LeaveOrder(command);
  if (command.stream && command.stream->ready)
    client.ring->ReleaseStream(command.stream->pair, command.stream->value);
  client.journal.Remove(command);

  if (!command.released) {
    for (const Footprint::Part& part : command.footprint().parts()) part.backing->Remove(&command);
  }
  for (Command* later : command.successors) {
    later->predecessors.erase(std::ranges::find(later->predecessors, &command));
    if (!later->begun && later->predecessors.empty()) unblocked_.push_back(later);
  }
  --client.unfinished;
  client.account->Subtract(Resource::kQueuedCommands, 1);
}

bool Scheduler::Poll(Instant now) {
  const bool progressed = launcher_.Poll(now, [this](Command& command) { GraphEnded(command); });
  if (unblocked_.empty()) return progressed;
  for (; !unblocked_.empty(); unblocked_.pop_front()) Begin(*unblocked_.front());
  return true;
}

}  // namespace stfd
