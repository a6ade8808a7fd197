#pragma once

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "daemon/config/settings.h"
#include "daemon/front/options.h"

namespace stfd {

// The command line, and below it the config file.
class Configuration {
 public:
  static constexpr int kUsageError = 2;

  // Or the exit status, if all that the command line asks for has been done, or it is wrong.
  static std::variant<Configuration, int> From(int argc, char** argv);

  const Options& options() const { return options_; }

  // Reads the file again. What cannot change in a running daemon stays as it was at the start.
  absl::StatusOr<Reloaded> Reload() const;

 private:
  absl::StatusOr<Settings> Read() const;
  absl::Status Load();

  std::string file_;
  Settings flags_;
  Settings at_start_;
  Options options_;
};

}  // namespace stfd
