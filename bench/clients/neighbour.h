// Clients that run beside the one whose effect is measured.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "bench/work/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// Launches a cached chain of 16 small kernels and waits for it, again and again.
class Neighbour {
 public:
  explicit Neighbour(const std::string& socket, Priority priority = Priority::kDefault);

  // The microseconds of each launch that another thread makes while `event` runs. It sleeps for
  // `pause` after each. Throws if their result is wrong.
  std::vector<double> TimeDuring(const std::function<void()>& event,
                                 std::chrono::microseconds pause = {});

  // The launches of the last TimeDuring that were no hits in the cache.
  size_t misses() const { return misses_; }

 private:
  Workload workload_ = ChainOf(16);
  Client client_;
  Array<uint32_t> memory_;
  Prepared graph_;
  size_t misses_ = 0;
};

// Keeps one thread of the device busy for about half a second at a time.
class LongRunner {
 public:
  explicit LongRunner(const std::string& socket);

  // Calls `event` when the kernel has run for a while, and returns when both have ended.
  void RunAround(const std::function<void()>& event);

 private:
  Future Launch(int64_t rounds);

  Client client_;
  Array<uint32_t> x_;
  Prepared graph_;
  int64_t rounds_ = 0;
};

}  // namespace stfd::bench
