#include "daemon/engine/sequencer.h"

#include "daemon/base/errors.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

// Such a command is read even if it is refused already, for the fences that it was to raise.
bool HasNumber(const Command& command) {
  return command.status.ok() || KindOf(command.status) != ErrorKind::kBadSequence;
}

}  // namespace

bool Sequencer::Poll(Client& client) {
  // Twice what a well-behaved client can have, over both transports.
  constexpr uint32_t kMaxUnfinished = 2 * (limits::kRequestsInFlight + ring::kCompletions);
  if (client.admitting || client.closing || client.expelled || client.unfinished >= kMaxUnfinished)
    return false;
  if (client.ring != nullptr) {
    const absl::StatusOr<const ring::LaunchRecord*> record = client.ring->Peek();
    if (!record.ok()) {
      responder_.Expel(client, record.status());
      return true;
    }
    if (*record != nullptr && (*record)->sequence <= client.next_sequence) {
      AdmitFromRing(client, **record);
      return true;
    }
  }
  // A record is in the ring before any later command is sent, so one from gRPC never waits for it.
  if (client.forwarded.empty()) return false;
  AdmitForwarded(client);
  return true;
}

Detached Sequencer::AdmitFromRing(Client& client, ring::LaunchRecord record) {
  client.ring->Pop();
  std::optional<Command::StreamOrder> stream;
  if (record.has_stream != 0) stream = {record.stream_pair, record.stream_value};
  std::unique_ptr<Command> command = Open(client, record.sequence, stream);
  command->completion = record.completion;
  if (HasNumber(*command)) command->status.Update(co_await admission_.FromRing(*command, record));
  Close(std::move(command));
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
  if (HasNumber(*command))
    command->status.Update(co_await admission_.FromChannel(*command, *request));
  Close(std::move(command));
}

std::unique_ptr<Command> Sequencer::Open(Client& client, uint64_t sequence,
                                         std::optional<Command::StreamOrder> stream) {
  auto command = std::make_unique<Command>();
  command->client = &client;
  command->sequence = sequence;
  command->since = Clock::now();
  client.admitting = true;
  ++client.unfinished;
  if (sequence == client.next_sequence) {
    ++client.next_sequence;
  } else {
    command->status = Fail(ErrorKind::kBadSequence, "the command has number ", sequence,
                           ", but the next is ", client.next_sequence);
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

void Sequencer::Close(std::unique_ptr<Command> command) {
  const Instant now = Clock::now();
  command->report.building = now - std::exchange(command->since, now);
  command->client->admitting = false;
  scheduler_.Add(std::move(command));
}

}  // namespace stfd
