#pragma once

#include <cstdint>
#include <memory>

#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

namespace stfd::cuda {

// A stream. It writes its marks to `progress`, a zeroed word of pinned memory: reading that is
// cheaper than asking the driver, and sees the end of a launch sooner.
absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(Context context, uint64_t* progress);

}  // namespace stfd::cuda
