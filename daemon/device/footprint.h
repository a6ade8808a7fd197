#pragma once

#include <cstdint>

#include "daemon/ir/plan.h"

namespace stfd {

// The CUDA back end repeats a loop's body of up to this many generated kernels, this many times.
inline constexpr uint32_t kMaxUnrolledNodes = 16;
inline constexpr uint32_t kUnrolledRounds = 8;

// The device and host memory that CUDA takes for the plan's executable, without its arenas. The
// host back end charges the same, so that a budget means the same on both.
uint64_t EstimateFootprint(const Plan& plan);

}  // namespace stfd
