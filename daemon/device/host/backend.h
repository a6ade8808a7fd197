#pragma once

#include "daemon/device/device.h"

namespace stfd {

// Runs Plans on a pool of threads, with ordinary memory posing as a device's.
const Backend& HostBackend();

}  // namespace stfd
