// An NVTX tool that attaches to the program that links it.
#pragma once

#include <string>
#include <vector>

namespace stfd::testing {

// Since the last call, in order: "push NAME", "pop", "start NAME" and "end NAME".
std::vector<std::string> TakeNvtxCalls();

}  // namespace stfd::testing
