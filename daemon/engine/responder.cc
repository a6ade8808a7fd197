#include "daemon/engine/responder.h"

#include <cstdlib>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"

namespace stfd {

void Responder::Reply(const Client& client, uint64_t tag,
                      absl::StatusOr<v1::SessionResponse> response,
                      std::vector<posix::UniqueFd> fds) {
  DieIfFatal(response.status());
  channel::FromEngine message;
  message.set_client(client.id);
  if (response.ok()) {
    *message.mutable_response() = *std::move(response);
  } else {
    *message.mutable_response()->mutable_error() = ToProto(response.status());
    fds.clear();
  }
  message.mutable_response()->set_tag(tag);
  channel_.Send(message, std::move(fds));
}

void Responder::Answer(Command& command) {
  if (std::exchange(command.answered, true)) return;
  DieIfFatal(command.status);
  Client& client = *command.client;
  if (command.completion) {
    return client.ring->Complete(*command.completion, command.sequence, command.status,
                                 command.report);
  }
  if (!command.status.ok()) return Reply(client, command.tag, command.status);
  v1::SessionResponse response;
  v1::CommandDone& done = *response.mutable_done();
  if (command.dot) done.set_dot(*std::move(command.dot));
  if (command.graph || command.dot) *done.mutable_report() = ToProto(command.report);
  for (Command::Transfer& output : command.outputs) done.add_data(std::move(output.bytes));
  Reply(client, command.tag, std::move(response));
}

void Responder::Expel(Client& client, const absl::Status& why) {
  client.expelled = true;
  channel::FromEngine message;
  message.set_client(client.id);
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
