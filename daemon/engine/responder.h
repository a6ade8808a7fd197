#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "daemon/channel/channel.h"
#include "daemon/engine/client.h"
#include "daemon/engine/command.h"

namespace stfd {

// Sends answers. An error of kind kEngineLost ends the process instead: only a new one recovers.
class Responder {
 public:
  explicit Responder(Channel& channel) : channel_(channel) {}

  void Reply(const Client& client, uint64_t tag, absl::StatusOr<v1::SessionResponse> response,
             std::vector<posix::UniqueFd> fds = {});

  // Over the transport by which the command came. Only the first call counts.
  void Answer(Command& command);

  // Has the front end the client's session.
  void Expel(Client& client, const absl::Status& why);

  void DieIfFatal(const absl::Status& status);

 private:
  Channel& channel_;
};

}  // namespace stfd
