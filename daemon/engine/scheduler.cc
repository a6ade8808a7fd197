#include "daemon/engine/scheduler.h"

#include <algorithm>
#include <cstring>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

bool MustBeHeld(const Command& command, const std::vector<std::unique_ptr<Command>>& earlier) {
  if (command.client->closing) return false;
  if (command.stream && !command.stream->ready) return true;
  return std::ranges::any_of(earlier.rbegin(), earlier.rend(), [&](const auto& other) {
    return command.footprint().ConflictsWith(other->footprint());
  });
}

// True if the stream has only now become ready.
bool NoticeReady(Command& command) {
  if (!command.stream || command.stream->ready) return false;
  return command.stream->ready =
             command.client->ring->StreamReady(command.stream->pair, command.stream->value);
}

char* HostPointer(const Command::Transfer& transfer) {
  return reinterpret_cast<char*>(transfer.address);
}

// Handing these to a worker would take longer than doing them.
bool AreQuick(const std::vector<Command::Transfer>& transfers) {
  constexpr uint64_t kSmall = 64 << 10;
  uint64_t bytes = 0;
  for (const Command::Transfer& transfer : transfers) bytes += transfer.size;
  return bytes <= kSmall && std::ranges::all_of(transfers, &Command::Transfer::on_host);
}

absl::Status Write(Device& device, const std::vector<Command::Transfer>& inputs) {
  for (const Command::Transfer& input : inputs) {
    if (input.size == 0) continue;
    if (input.on_host) {
      std::memcpy(HostPointer(input), input.bytes.data(), input.size);
    } else {
      RETURN_IF_ERROR(device.Write(input.address, input.bytes));
    }
  }
  return absl::OkStatus();
}

absl::Status Read(Device& device, std::vector<Command::Transfer>& outputs) {
  for (Command::Transfer& output : outputs) {
    if (output.size == 0) continue;
    output.bytes.resize(output.size);
    if (output.on_host) {
      std::memcpy(output.bytes.data(), HostPointer(output), output.size);
    } else {
      RETURN_IF_ERROR(device.Read(output.address, output.bytes));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void Scheduler::Add(std::unique_ptr<Command> command) {
  // A refusal is told at once. Its stream is released in turn, or it would overtake earlier
  // launches.
  if (!command->status.ok()) responder_.Answer(*command);
  NoticeReady(*command);
  auto& held = command->client->held;
  if (MustBeHeld(*command, held)) return held.push_back(std::move(command));
  Schedule(std::move(command));
}

bool Scheduler::PollStreams(Client& client) {
  if (client.held.empty()) return false;
  bool changed = client.closing;
  for (const auto& command : client.held) changed |= NoticeReady(*command);
  if (!changed) return false;
  for (auto& command : std::exchange(client.held, {})) {
    if (MustBeHeld(*command, client.held)) {
      client.held.push_back(std::move(command));
    } else {
      Schedule(std::move(command));
    }
  }
  return true;
}

void Scheduler::Schedule(std::unique_ptr<Command> owned) {
  Command& command = *owned.release();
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
  if (command.released) {
    Release(command);
  } else if (!command.status.ok()) {
    Finish(command);
  } else if (command.client->closing) {
    command.status = Fail(ErrorKind::kUnavailable, "the session has ended");
    Finish(command);
  } else if (command.graph && command.inputs.empty()) {
    launcher_.Submit(command);
  } else {
    WriteInputs(command);
  }
}

Detached Scheduler::WriteInputs(Command& command) {
  if (AreQuick(command.inputs)) {
    command.status = Write(device_, command.inputs);
  } else {
    co_await loop_.OnWorker([&] { command.status = Write(device_, command.inputs); });
  }
  if (!command.status.ok()) {
    Finish(command);
  } else if (command.graph) {
    launcher_.Submit(command);
  } else {
    ReadOutputs(command);
  }
}

void Scheduler::GraphEnded(Command& command) {
  if (!command.status.ok()) return Finish(command);
  totals_.Count(command);
  if (command.outputs.empty()) return Finish(command);
  ReadOutputs(command);
}

Detached Scheduler::ReadOutputs(Command& command) {
  if (AreQuick(command.outputs)) {
    command.status = Read(device_, command.outputs);
  } else {
    co_await loop_.OnWorker([&] { command.status = Read(device_, command.outputs); });
  }
  Finish(command);
}

Detached Scheduler::Release(Command& command) {
  command.status = co_await memory_.Free(command.client->memory, *command.released);
  Finish(command);
}

void Scheduler::Finish(Command& command) {
  const std::unique_ptr<Command> owned(&command);
  responder_.Answer(command);
  if (command.stream && command.stream->ready)
    command.client->ring->ReleaseStream(command.stream->pair, command.stream->value);
  if (!command.released) {
    for (const Footprint::Part& part : command.footprint().parts()) part.backing->Remove(&command);
  }
  for (Command* later : command.successors) {
    later->predecessors.erase(std::ranges::find(later->predecessors, &command));
    if (later->lane == nullptr && later->predecessors.empty()) unblocked_.push_back(later);
  }
  --command.client->unfinished;
}

bool Scheduler::Poll() {
  const bool progressed = launcher_.Poll([this](Command& command) { GraphEnded(command); });
  if (unblocked_.empty()) return progressed;
  for (; !unblocked_.empty(); unblocked_.pop_front()) Begin(*unblocked_.front());
  return true;
}

}  // namespace stfd
