#include "bench/work/factorization.h"

#include <cmath>
#include <format>
#include <stdexcept>

#include "bench/work/noise.h"

namespace stfd::bench {

std::vector<TileTask> TileTasks(const Tiling& tiling) {
  using enum TileTask::Routine;
  const auto [n, tile] = tiling;
  std::vector<TileTask> tasks;
  for (int64_t k = 0; k < n; k += tile) {
    tasks.push_back({kPotrf, k, k, k});
    for (int64_t i = k + tile; i < n; i += tile) tasks.push_back({kTrsm, i, k, k});
    for (int64_t i = k + tile; i < n; i += tile) {
      tasks.push_back({kSyrk, i, i, k});
      for (int64_t j = k + tile; j < i; j += tile) tasks.push_back({kGemm, i, j, k});
    }
  }
  return tasks;
}

std::vector<double> Factorization::Sample(size_t count) {
  std::vector<double> times(count);
  for (double& time : times) {
    Restore();
    time = TimeEach(1, [this] { Factor(); }).front();
  }
  return times;
}

void Factorization::Check() {
  std::vector<double> x(order_);
  for (int64_t i = 0; i < order_; ++i) x[i] = SignedNoise(i);
  Restore();
  const std::vector<double> expected = MatrixTimes(x);
  Factor();
  const std::vector<double> got = FactorsTimes(x);
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < order_; ++i) {
    error += (got[i] - expected[i]) * (got[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  if (const double residual = std::sqrt(error / norm); !(residual < 1e-12))
    throw std::runtime_error(std::format("the relative residual is {}", residual));
}

}  // namespace stfd::bench
