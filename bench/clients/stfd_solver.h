#pragma once

#include <cstdint>
#include <vector>

#include "bench/work/solver.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// A solve is one launch, with a while loop. The client must outlive this.
class StfdSolver final : public Solver {
 public:
  StfdSolver(Client& client, int32_t side);

  void Check() override;

 private:
  uint32_t Solve() override;
  std::vector<double> Solution() const override { return x_.to_vector(); }

  Graph BuildGraph() const;

  Array<int32_t> starts_;
  Array<int32_t> columns_;
  Array<double> values_;
  Array<double> b_;
  Array<double> x_;
  Prepared graph_;
  bool driven_by_engine_ = false;
};

}  // namespace stfd::bench
