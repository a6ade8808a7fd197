#pragma once

#include "daemon/device/device.h"

namespace stfd {

// Runs Plans on a pool of threads, with ordinary memory posing as that of up to 16 devices.
const Backend& HostBackend();

}  // namespace stfd
