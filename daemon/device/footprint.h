#pragma once

#include <cstdint>
#include <vector>

#include "daemon/ir/plan.h"

namespace stfd {

// Covers a graph with paths, as a scheduler with unlimited streams would.
struct Branches {
  std::vector<uint16_t> of_node;
  uint32_t count = 0;
};

Branches FindBranches(const Topology& topology);

// The device and host memory that CUDA takes for the plan's executable. The host back end charges
// the same, so that a budget means the same on both.
uint64_t EstimateFootprint(const Plan& plan);

}  // namespace stfd
