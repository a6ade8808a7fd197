#pragma once

#include <algorithm>
#include <cstddef>
#include <format>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stfd::bench {

// Of some times. Throws if there are none.
struct Spread {
  explicit Spread(std::vector<double> times) : count(times.size()) {
    if (times.empty()) throw std::runtime_error("nothing was timed");
    std::ranges::sort(times);
    median = times[count / 2];
    p99 = times[count * 99 / 100];
    worst = times.back();
  }

  std::string Describe(std::string_view unit) const {
    return std::format("median {0:.1f} {3}, p99 {1:.1f} {3}, worst {2:.1f} {3}, of {4}", median,
                       p99, worst, unit, count);
  }

  size_t count;
  double median = 0;
  double p99 = 0;
  double worst = 0;
};

}  // namespace stfd::bench
