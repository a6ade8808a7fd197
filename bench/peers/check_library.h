#pragma once

#include <stdexcept>
#include <string>

namespace stfd::bench {

// For cuBLAS, cuBLASLt and cuSOLVER, in all of which success is 0.
inline void CheckLibrary(int status, const char* call) {
  if (status == 0) return;
  throw std::runtime_error(std::string(call) + " failed with status " + std::to_string(status));
}

}  // namespace stfd::bench
