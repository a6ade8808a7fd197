// What the front finds out and arranges as it starts.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/front/hardware.h"
#include "daemon/front/options.h"

namespace stfd {

absl::StatusOr<Hardware> FindHardware(const Options& options);

// A full or read-only disk costs only what would be kept. Any other failure is a mistake.
absl::StatusOr<std::filesystem::path> OpenStateFolder(const std::string& state_dir);

// Each client takes a few, and each allocation one. Engines inherit the limit.
void AllowManyDescriptors();

}  // namespace stfd
