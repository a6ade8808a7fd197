// NVRTC for the build, the tuner and tests. It depends on no other part of the daemon, so that
// changes there do not compile the precompiled images again.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace stfd::algorithms {

struct Compiled {
  std::string cubin;  // Empty on failure.
  std::string log;
};

Compiled CompileOffline(const std::string& source, uint32_t compute_capability);

// In child processes, because the threads of one process take turns in NVRTC.
std::vector<Compiled> CompileInParallel(std::span<const std::string> sources,
                                        uint32_t compute_capability, unsigned processes);

}  // namespace stfd::algorithms
