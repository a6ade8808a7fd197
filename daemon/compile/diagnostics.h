#pragma once

#include <string>
#include <string_view>

namespace stfd {

// One line for the first error in a log of NVRTC, GCC or Clang. Where NVRTC found it in a template,
// this ends with the line that asked for that.
std::string FirstError(std::string_view log);

}  // namespace stfd
