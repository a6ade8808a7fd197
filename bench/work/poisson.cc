#include "bench/work/poisson.h"

#include <cmath>
#include <format>
#include <stdexcept>

namespace stfd::bench {

Poisson::Poisson(int32_t grid_side) : side(grid_side), starts{0}, b(unknowns(), 1.0) {
  const auto add = [this](int32_t column, double value) {
    columns.push_back(column);
    values.push_back(value);
  };
  for (int32_t row = 0; row < unknowns(); ++row) {
    if (row >= side) add(row - side, -1);
    if (row % side > 0) add(row - 1, -1);
    add(row, 4);
    if (row % side < side - 1) add(row + 1, -1);
    if (row < unknowns() - side) add(row + side, -1);
    starts.push_back(static_cast<int32_t>(columns.size()));
  }
}

void Poisson::CheckSolution(const std::vector<double>& x) const {
  const auto at = [&](int32_t i, int32_t j) {
    return i < 0 || i == side || j < 0 || j == side ? 0 : x.at(i * side + j);
  };
  double squares = 0;
  for (int32_t i = 0; i < side; ++i) {
    for (int32_t j = 0; j < side; ++j) {
      const double left = 4 * at(i, j) - at(i - 1, j) - at(i + 1, j) - at(i, j - 1) - at(i, j + 1);
      squares += (1 - left) * (1 - left);
    }
  }
  // The residual that a solver updates drifts a little from the true one.
  if (const double residual = std::sqrt(squares / unknowns());
      std::isnan(residual) || residual > 1.1 * kTolerance) {
    throw std::runtime_error(std::format("its relative residual is {}", residual));
  }
}

}  // namespace stfd::bench
