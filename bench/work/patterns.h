// The dependency patterns of Task Bench (Slaughter et al., SC 2020), as 1,024 tasks in rows of up
// to eight. A task reads what up to three tasks of the row before have written.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "bench/work/workload.h"

namespace stfd::bench {

inline constexpr std::array kPatterns = {"trivial", "stencil", "fft", "sweep", "tree", "random"};
inline constexpr uint32_t kPatternTasks = 1024;
inline constexpr unsigned kPatternBlocks = 16;  // So a full row nearly fills the SMs of an H100.

// Each thread of each task takes that many steps.
Workload PatternOf(const std::string& name, uint32_t steps);

}  // namespace stfd::bench
