#pragma once

#include <string>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "daemon/config/settings.h"

namespace stfd {

// Reads a TOML file whose keys are the flags of `flags`. An error has a line for each mistake.
absl::StatusOr<Settings> ReadConfigFile(const std::string& path, const CLI::App& flags);

}  // namespace stfd
