// How a tree of programs reaches the broker: by seccomp's user notification, from Linux 5.9. The
// broker makes each call itself, so a program cannot change the path once it has been checked.
#pragma once

#include <sys/types.h>

#include "absl/status/status.h"
#include "daemon/compile/file_broker.h"
#include "posix/unique_fd.h"

namespace stfd {

// If the broker cannot serve, it says why, and this process exits.
absl::Status NotifyBrokerOfCalls(const posix::UniqueFd& socket);
// Until `child`, which has the socket's other end, exits. It is not reaped.
absl::Status ServeNotifiedCalls(const FileBroker& broker, const posix::UniqueFd& socket,
                                pid_t child);

}  // namespace stfd
