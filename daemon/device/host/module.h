#pragma once

#include <memory>
#include <string>

#include "daemon/device/device.h"

namespace stfd::host {

// What Kernel::handle points to. It takes KernelNode::arguments.
using Entry = void (*)(const void*);

absl::StatusOr<std::unique_ptr<Module>> LoadSharedObject(const Digest& digest,
                                                         const std::string& image);

}  // namespace stfd::host
