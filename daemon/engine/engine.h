#pragma once

#include "daemon/device/device.h"
#include "posix/unique_fd.h"

namespace stfd {

// Serves the front at the other end of `socket`, on the calling thread, until the front closes it.
// Returns an exit status. After a fault of the device it ends the process instead.
int RunEngine(const Backend& backend, const Selection& selection, posix::UniqueFd socket);

// Tells the front what devices an engine would have, or why it would have none. Opens no context.
int RunProbe(const Backend& backend, const Selection& selection, posix::UniqueFd socket);

}  // namespace stfd
