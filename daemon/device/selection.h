#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "daemon/device/device.h"

namespace stfd {

struct Choice {
  uint32_t index = 0;     // Among those available.
  bool repeated = false;  // An earlier choice has the same index.
  DeviceInfo info;        // With a UUID that no other choice has.
};

// Looks up indices and UUIDs, as in Selection::devices. With no names it takes all that can work
// with the first. `available` is not empty.
absl::StatusOr<std::vector<Choice>> ChooseDevices(std::span<const std::string> names,
                                                  std::span<const DeviceInfo> available);

std::vector<DeviceInfo> InfosOf(std::span<const Choice> choices);

}  // namespace stfd
