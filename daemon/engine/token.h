#pragma once

#include <random>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"

namespace stfd {

// Printable, and not to be guessed.
inline std::string NewToken(std::string_view kind) {
  std::random_device entropy;
  return absl::StrFormat("%s-%08x%08x%08x%08x", kind, entropy(), entropy(), entropy(), entropy());
}

}  // namespace stfd
