#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bench/harness/remote.h"
#include "examples/support/child.h"

namespace stfd::bench {

// Processes of bench/worker that work at once.
class Team {
 public:
  struct Window {
    double per_second = 0;
    std::vector<double> microseconds;  // Of each sample.
    double cores = 0;                  // That the team kept busy.
  };

  Team(size_t size, const std::vector<std::string>& arguments,
       const support::Child::Options& options = {});

  // The first `members` run that runner for `time`, after a warm-up.
  Window Run(const std::string& runner, size_t members, std::chrono::milliseconds time);
  void Check();

 private:
  double CpuSecondsOf(size_t members) const;

  std::vector<std::shared_ptr<support::Child>> processes_;
  std::map<std::string, std::deque<RemoteRunner>> runners_;
};

}  // namespace stfd::bench
