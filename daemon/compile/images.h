// The driver takes a binary module without its length, and reads wherever its headers point. These
// check that the headers point inside it. They do not check the machine code.
#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace stfd {

absl::Status CheckCubin(std::string_view image);
absl::Status CheckFatbin(std::string_view image);

}  // namespace stfd
