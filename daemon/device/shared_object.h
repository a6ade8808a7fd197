// Task code that runs on the host's cores, for both back ends.
#pragma once

#include <memory>
#include <string>

#include "daemon/device/device.h"

namespace stfd {

// Its kernels have `place`: the host, or a device that the host poses as.
absl::StatusOr<std::unique_ptr<Module>> LoadSharedObject(const Digest& digest,
                                                         const std::string& image, Place place);

// For a kernel of such a module.
inline void CallOnThisThread(const KernelNode& node) {
  reinterpret_cast<void (*)(const void*)>(node.kernel->handle)(node.arguments.data());
}

}  // namespace stfd
