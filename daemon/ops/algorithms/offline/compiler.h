// NVRTC for the build, the tuner and tests. It depends on no other part of the daemon, so that
// changes there do not compile the precompiled images again.
#pragma once

#include <cstdint>
#include <string>

namespace stfd::algorithms {

struct Compiled {
  std::string cubin;  // Empty on failure.
  std::string log;
};

// Many threads may call it at once.
Compiled CompileOffline(const std::string& source, uint32_t compute_capability);

}  // namespace stfd::algorithms
