#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/work/poisson.h"

namespace stfd::bench {

// A contender that solves a problem by conjugate gradient, from x = 0 each time. All run the same
// kernels over data that is on the device already: one to start, and three in each round.
class Solver : public Contender {
 public:
  explicit Solver(int32_t side) : problem_(side) {}

  std::vector<double> Sample(size_t count) final {
    return TimeEach(count, [this] { rounds_ = Solve(); });
  }
  void Check() override { problem_.CheckSolution(Solution()); }

  uint32_t rounds() const { return rounds_; }  // Of the last solve.

 protected:
  // Returns the number of rounds, when the device is done.
  virtual uint32_t Solve() = 0;
  virtual std::vector<double> Solution() const = 0;

  const Poisson& problem() const { return problem_; }

 private:
  Poisson problem_;
  uint32_t rounds_ = 0;
};

}  // namespace stfd::bench
