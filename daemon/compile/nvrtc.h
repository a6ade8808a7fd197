#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace stfd {

// Loads NVRTC and compiles to a cubin for that GPU. `log` is set whatever the outcome.
absl::StatusOr<std::string> CompileWithNvrtc(const std::string& source, uint32_t compute_capability,
                                             std::string& log);

}  // namespace stfd
