// How a single program reaches the broker: a handler of SIGSYS sends it the path, and gets a
// descriptor. A program that replaces the handler gains nothing, because only the broker can open.
#pragma once

#include "absl/status/status.h"
#include "daemon/compile/file_broker.h"
#include "posix/unique_fd.h"

namespace stfd {

absl::Status TrapOpensToBroker(posix::UniqueFd socket);
// Until the other end closes. Both processes have the same working folder.
void ServeTrappedOpens(const FileBroker& broker, const posix::UniqueFd& socket);

}  // namespace stfd
