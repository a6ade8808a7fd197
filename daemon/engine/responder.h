#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "daemon/channel/channel.h"
#include "daemon/engine/client.h"
#include "daemon/engine/command.h"
#include "daemon/engine/crowd.h"
#include "daemon/engine/vault.h"

namespace stfd {

// Sends answers. An error of kind kEngineLost ends the process instead: only a new one recovers.
class Responder {
 public:
  Responder(Channel& channel, Vault& vault, Crowd& crowd)
      : channel_(channel), vault_(vault), crowd_(crowd) {}

  // `record_fds` are as for Vault::Send.
  void Reply(const Client& client, const channel::Request& request,
             absl::StatusOr<v1::SessionResponse> response, std::vector<posix::UniqueFd> fds = {},
             std::vector<posix::UniqueFd> record_fds = {});

  // Over the transport by which the command came. Only the first call counts.
  void Answer(Command& command);

  // Has the front end the client's session.
  void Expel(uint64_t client, const absl::Status& why);

  // From any thread.
  void DieIfFatal(const absl::Status& status);

 private:
  Channel& channel_;
  Vault& vault_;
  Crowd& crowd_;
};

}  // namespace stfd
