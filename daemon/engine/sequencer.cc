#include "daemon/engine/sequencer.h"

#include <algorithm>
#include "daemon/base/errors.h"
#include "daemon/engine/session_ended.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

// Such a command is read even if it is refused already, for the fences that it was to raise.
bool HasNumber(const Command& command) {
  return command.status.ok() || KindOf(command.status) != ErrorKind::kBadSequence;
}

bool IsCancellable(const v1::Command& command) {
  return !command.has_release() && !command.has_seal();
}

// One that has nothing queued is never kept out, or the commands of its user's other clients might
// wait for a fence that it cannot raise.
bool HasRoomForCommand(Client& client) {
  const Account& account = *client.account;
  return (account.HasRoom(Resource::kQueuedCommands, 1) ||
          account.used(Resource::kQueuedCommands) == 0) &&
         client.journal.HasRoom();
}

}  // namespace

bool Sequencer::Poll(Client& client) {
  if (client.admitting || client.closing || client.expelled ||
      client.unfinished >= limits::kUnfinishedCommands) {
    return false;
  }
  if (client.ring != nullptr) {
    const absl::StatusOr<const ring::LaunchRecord*> record = client.ring->Peek();
    if (!record.ok()) {
      client.expelled = true;
      responder_.Expel(client.id, record.status());
      return true;
    }
    if (*record != nullptr && (*record)->sequence <= client.next_sequence) {
      if (!HasRoomForCommand(client)) return false;
      AdmitFromRing(client, **record);
      return true;
    }
  }
  // A record is in the ring before any later command is sent, so one from gRPC never waits for it.
  if (client.forwarded.empty() || !HasRoomForCommand(client)) return false;
  AdmitForwarded(client);
  return true;
}

Detached Sequencer::AdmitFromRing(Client& client, ring::LaunchRecord record) {
  std::optional<Command::StreamOrder> stream;
  if (record.has_stream != 0) stream = {record.stream_pair, record.stream_value};
  std::unique_ptr<Command> command = Open(client, record.sequence, stream);
  command->completion = record.completion;
  client.last_launch = command->since;
  if (HasNumber(*command))
    command->status.Update(co_await admission_.FromRing(*command, record, client.ring->record()));
  Close(std::move(command), /*cancellable=*/true);
}

Detached Sequencer::AdmitForwarded(Client& client) {
  const std::shared_ptr<channel::Request> request = std::move(client.forwarded.front());
  client.forwarded.pop_front();
  const v1::Command& given = request->original().command();
  std::optional<Command::StreamOrder> stream;
  if (given.launch().has_stream())
    stream = {given.launch().stream().pair(), given.launch().stream().value()};
  std::unique_ptr<Command> command = Open(client, given.sequence(), stream);
  command->tag = request->original().tag();
  command->request = request->serial();
  if (HasNumber(*command))
    command->status.Update(co_await admission_.FromChannel(*command, *request));
  Close(std::move(command), IsCancellable(given));
}

std::unique_ptr<Command> Sequencer::Open(Client& client, uint64_t sequence,
                                         std::optional<Command::StreamOrder> stream) {
  std::unique_ptr<Command> command = client.NewCommand(sequence);
  client.admitting = true;
  if (sequence == client.next_sequence) {
    ++client.next_sequence;
  } else {
    command->status = Fail(ErrorKind::kBadSequence, "the command has number ", sequence,
                           ", but the next is ", client.next_sequence);
  }
  if (client.journal.NoteAttempt() >= 2) {
    command->status.Update(
        Fail(ErrorKind::kInternal, "the engine crashed twice while it read this command"));
  }
  if (stream && client.ring == nullptr) {
    command->status.Update(Invalid("a launch can name a stream only once the ring is open"));
  } else if (stream && stream->pair >= ring::kStreamPairs) {
    command->status.Update(Invalid("there is no stream pair ", stream->pair));
  } else {
    command->stream = stream;
  }
  return command;
}

void Sequencer::Close(std::unique_ptr<Command> command, bool cancellable) {
  Client& client = *command->client;
  const Instant now = Clock::now();
  command->report.building = now - std::exchange(command->since, now);
  client.admitting = false;
  responder_.DieIfFatal(command->status);
  if (!client.cancelled.empty() && HasNumber(*command) &&
      client.cancelled.erase(command->sequence) > 0 && cancellable) {
    command->status = Cancelled();
  }

  // Only from here on would the next engine not simply read it again.
  if (command->completion) {
    client.journal.Admit(*command, client.ring->record(),
                         {client.next_sequence, client.ring->next_head()});
    client.ring->Pop();
  } else {
    client.journal.Admit(*command, {},
                         {client.next_sequence, client.ring != nullptr ? client.ring->head() : 0});
  }
  scheduler_.Add(std::move(command));
}

void Sequencer::Cancel(Client& client, const channel::Request& request) {
  const uint64_t sequence = request.original().cancel().sequence();
  const absl::StatusOr<bool> cancelled =
      sequence + (client.admitting ? 1 : 0) < client.next_sequence
          ? scheduler_.Cancel(client, sequence)
          : CancelAhead(client, request);
  if (!cancelled.ok()) return responder_.Reply(client, request, cancelled.status());
  v1::SessionResponse response;
  response.mutable_cancelled()->set_cancelled(*cancelled);
  responder_.Reply(client, request, std::move(response));
}

absl::StatusOr<bool> Sequencer::CancelAhead(Client& client, const channel::Request& request) {
  const uint64_t sequence = request.original().cancel().sequence();
  const auto forwarded = std::ranges::find(client.forwarded, sequence, [](const auto& waiting) {
    return waiting->original().command().sequence();
  });
  if (forwarded != client.forwarded.end()) {
    if (!IsCancellable((*forwarded)->original().command())) return false;
  } else if (sequence + 1 != client.next_sequence &&
             (client.ring == nullptr || !client.ring->HasUnread())) {
    return Fail(ErrorKind::kNotFound, "no command with the number ", sequence, " has been sent");
  }
  if (sequence >= client.next_sequence + limits::kUnfinishedCommands)
    return Fail(ErrorKind::kNotFound, "the number ", sequence, " is far past the next command's");
  if (client.cancelled.contains(sequence)) return true;
  channel::Record& record = vault_.Put(channel::Record::KIND_CANCEL, request.id(), client.id);
  record.set_sequence(sequence);
  client.cancelled.try_emplace(sequence, vault_, record);
  return true;
}

}  // namespace stfd
