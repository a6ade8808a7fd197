#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/device/device.h"

namespace stfd {

// By UUID, in either case. The error lists the known ones.
absl::StatusOr<Place> FindDevice(const Machine& machine, std::string_view uuid);

}  // namespace stfd
