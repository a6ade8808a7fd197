// Which of a launch's views share bytes.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "daemon/stf/region.h"

namespace stfd {

struct UsedRegion {
  Region region;
  bool written = false;
};

// Says nothing of addresses, so equal layouts in other memory give an equal result.
struct Aliases {
  // For each view, the lowest-numbered view that covers the same bytes. That one names the group.
  std::vector<uint32_t> group;
  // Both orders of each two groups that overlap, if either is written. Sorted.
  std::vector<std::pair<uint32_t, uint32_t>> overlaps;
  // False if so many views were entangled that they were made one group without comparing them.
  bool exact = true;

  bool operator==(const Aliases&) const = default;
};

// Takes time close to linear in the number of views.
Aliases FindAliases(std::span<const UsedRegion> views);

}  // namespace stfd
