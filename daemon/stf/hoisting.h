// Decides what a loop's body finds in place, so that it need not be moved in every round.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/stf/dependencies.h"
#include "daemon/stf/itinerary.h"

namespace stfd {

struct Hoisting {
  // To be acquired before the loop, and to stay where they are throughout.
  std::vector<Use> hoisted;
  // Written in the body, but in more than one place or shape. Each round finds and leaves them at
  // home.
  std::vector<uint32_t> kept_at_home;
  uint64_t effort = 0;  // How many groups were looked at.
};

// `begin` is the loop's first job.
Hoisting PlanHoisting(const LinkedProgram& program, const Frame& frame, const Itinerary& itinerary,
                      const OverlapIndex& overlaps, uint32_t begin);

}  // namespace stfd
