#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <vector>

namespace stfd::bench {

// The same in every process of a machine.
using Clock = std::chrono::steady_clock;

inline double Microseconds(Clock::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

// Not a number if there are none.
inline double Median(std::vector<double> values) {
  if (values.empty()) return std::numeric_limits<double>::quiet_NaN();
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The microseconds of each of `count` calls.
template <typename Call>
std::vector<double> TimeEach(size_t count, Call call) {
  std::vector<double> times(count);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    call();
    time = Microseconds(Clock::now() - start);
  }
  return times;
}

// One way to do a piece of work. Its methods throw when it fails.
class Contender {
 public:
  Contender() = default;
  Contender(const Contender&) = delete;
  Contender& operator=(const Contender&) = delete;
  virtual ~Contender() = default;

  // Does the work `count` times, and returns the microseconds from each submission to its end.
  virtual std::vector<double> Sample(size_t count) = 0;

  // Throws unless all the work so far gave the right result.
  virtual void Check() = 0;
};

}  // namespace stfd::bench
