#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/work/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// A client that works through faults, on a thread of its own. In each round it launches a chain of
// 16 tasks a few times, reads the result and checks it. After a failed launch it writes its array
// anew. It never connects or prepares again.
class Bystander {
 public:
  struct Counts {
    int good_results = 0;
    int wrong_results = 0;  // Also any success that rests on a failed launch.
    int failed_commands = 0;
    int notices = 0;
  };

  explicit Bystander(Client client);

  // When it had the first good result of a round that began after `time`. Throws if none comes for
  // ten seconds, or if it got an error that a fault does not explain.
  Clock::time_point AwaitGoodResult(Clock::time_point time);
  // The longest that it went without a good result, around and between those times.
  Clock::duration LongestGap(Clock::time_point from, Clock::time_point to);
  Counts counts();

 private:
  struct Round {
    Clock::time_point begun;
    Clock::time_point ended;
  };

  void Work(const std::stop_token& stop);
  // Whether its result was good.
  bool RunRound(Counts& counts);

  const Workload workload_ = ChainOf(16);
  Client client_;
  std::vector<uint32_t> expected_ = InitialValues(workload_);
  Array<uint32_t> memory_;
  Prepared graph_;

  std::mutex mutex_;  // For these four.
  std::condition_variable changed_;
  std::vector<Round> good_rounds_;
  Counts counts_;
  std::optional<std::string> failure_;

  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace stfd::bench
