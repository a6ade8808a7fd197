#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>

#include "bench/harness/contender.h"

namespace stfd::bench {

// Times contenders in turn, over several rounds, so that a drift of the machine hits them alike.
// Each gets about `time_each` in all, but at least `min_samples` in a turn. Returns their medians
// in microseconds. One that fails or gives a wrong result is reported under `title`, and its median
// is not a number.
std::map<std::string, double> Race(const std::string& title,
                                   const std::map<std::string, Contender*>& contenders,
                                   std::chrono::milliseconds time_each, size_t min_samples = 10);

}  // namespace stfd::bench
