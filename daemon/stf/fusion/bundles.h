// Decides which chains share a launch.
#pragma once

#include <vector>

#include "daemon/stf/fusion/runs.h"

namespace stfd {

// What one kernel does in place of several tasks: a chain, or a batch of chains of one kind.
using Bundle = std::vector<Chain>;

std::vector<Bundle> FindBundles(const FusionInput& input);

}  // namespace stfd
