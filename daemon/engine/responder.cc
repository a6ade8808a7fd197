#include "daemon/engine/responder.h"

#include <cstdlib>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"

namespace stfd {
namespace {

channel::FromEngine ResponseTo(uint64_t client, uint64_t request, uint64_t tag,
                               absl::StatusOr<v1::SessionResponse> response) {
  channel::FromEngine message;
  message.set_client(client);
  message.set_request(request);
  if (response.ok()) {
    *message.mutable_response() = *std::move(response);
  } else {
    *message.mutable_response()->mutable_error() = ToProto(response.status());
  }
  message.mutable_response()->set_tag(tag);
  return message;
}

absl::StatusOr<v1::SessionResponse> OutcomeOf(Command& command) {
  RETURN_IF_ERROR(command.status);
  v1::SessionResponse response;
  v1::CommandDone& done = *response.mutable_done();
  if (command.dot) done.set_dot(*std::move(command.dot));
  if (command.graph || command.dot) *done.mutable_report() = ToProto(command.report);
  for (Command::Transfer& output : command.outputs) done.add_data(std::move(output.bytes));
  return response;
}

}  // namespace

void Responder::Reply(const Client& client, const channel::Request& request,
                      absl::StatusOr<v1::SessionResponse> response,
                      std::vector<posix::UniqueFd> fds, std::vector<posix::UniqueFd> record_fds) {
  DieIfFatal(response.status());
  if (!response.ok()) fds.clear();
  channel::FromEngine message =
      ResponseTo(client.id, request.serial(), request.original().tag(), std::move(response));
  vault_.Send(message, std::move(fds), std::move(record_fds));
}

void Responder::Answer(Command& command) {
  if (command.entry->stage == journal::Stage::kDone && command.answered) return;
  if (!command.inherited_failure) DieIfFatal(command.status);
  Client& client = *command.client;
  client.journal.NoteOutcome(command);
  if (std::exchange(command.answered, true)) return;
  if (command.completion) {
    return client.ring->Complete(*command.completion, command.sequence, command.status,
                                 command.report, [this](auto& futex) { crowd_.Wake(futex); });
  }
  channel::FromEngine message =
      ResponseTo(client.id, command.request, command.tag, OutcomeOf(command));
  command.answer_number = vault_.Send(message);
}

void Responder::Expel(uint64_t client, const absl::Status& why) {
  channel::FromEngine message;
  message.set_client(client);
  *message.mutable_expel_client() = ToProto(why);
  channel_.Send(message);
}

void Responder::DieIfFatal(const absl::Status& status) {
  if (status.ok() || KindOf(status) != ErrorKind::kEngineLost) return;
  channel::FromEngine message;
  *message.mutable_fatal() = ToProto(status);
  channel_.Send(message);
  channel_.Flush();
  std::_Exit(EXIT_FAILURE);
}

}  // namespace stfd
