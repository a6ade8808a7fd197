#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stfd::bench {

struct Tiling {
  int64_t order = 0;  // Of the matrix.
  int64_t tile = 0;   // It need not divide the order.
};

// What the command line tells the sections.
struct Settings {
  std::vector<Tiling> tilings;  // To compare, in place of the usual ones.
  bool small = false;           // Little data: the results are checked, but the times mean nothing.
  int faults = 50;
  std::string backend = "auto";
};

}  // namespace stfd::bench
