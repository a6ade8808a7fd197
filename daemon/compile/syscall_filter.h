// Seccomp filters that let through what compilers need. All other calls fail with ENOSYS: those for
// sockets, links, devices, mounts and other processes among them. They differ in who checks paths.
#pragma once

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "posix/unique_fd.h"

namespace stfd {

absl::Status FilterCallsBesideLandlock(bool runs_programs);
// open and openat raise SIGSYS. No program can be run.
absl::Status FilterCallsAndTrapOpens();
// Calls that open, remove or rename wait for an answer through the descriptor that is returned.
absl::StatusOr<posix::UniqueFd> FilterCallsAndNotify();

}  // namespace stfd
