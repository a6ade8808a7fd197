#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "bench/harness/contender.h"

namespace stfd::bench {

// Times a function that returns when its work is done.
class CallContender final : public Contender {
 public:
  CallContender(std::function<void()> run, std::function<void()> check)
      : run_(std::move(run)), check_(std::move(check)) {}

  std::vector<double> Sample(size_t count) override { return TimeEach(count, std::ref(run_)); }
  void Check() override { check_(); }

 private:
  std::function<void()> run_;
  std::function<void()> check_;
};

}  // namespace stfd::bench
