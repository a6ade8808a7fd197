#pragma once

#include <cstdint>
#include <vector>

namespace stfd::bench {

// A x = b, where A is the five-point Laplacian of a square grid, in CSR form, and b is all ones.
struct Poisson {
  static constexpr double kTolerance = 1e-6;  // Of |b - A x| / |b|.
  static constexpr uint32_t kMaxRounds = 10'000;

  explicit Poisson(int32_t grid_side);

  int32_t unknowns() const { return side * side; }
  // A solver stops once the squared norm of its residual is no larger.
  double limit() const { return kTolerance * kTolerance * unknowns(); }

  // Throws unless x solves it. This uses the grid, not the matrix.
  void CheckSolution(const std::vector<double>& x) const;

  int32_t side;
  std::vector<int32_t> starts;
  std::vector<int32_t> columns;
  std::vector<double> values;
  std::vector<double> b;
};

}  // namespace stfd::bench
