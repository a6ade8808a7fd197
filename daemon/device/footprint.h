#pragma once

#include <cstdint>

#include "daemon/ir/plan.h"

namespace stfd {

// The device and host memory that CUDA takes for the plan's executable, without its arenas. The
// host back end charges the same, so that a budget means the same on both.
uint64_t EstimateFootprint(const Plan& plan);

}  // namespace stfd
