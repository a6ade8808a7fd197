// Factors A = L L^T tile by tile. The loops are the sequential algorithm; the daemon finds out from
// the tiles that each task touches which of them can run at the same time.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

#include "stfd/stfd.h"

namespace {

constexpr int64_t kOrder = 300;
constexpr int64_t kTile = 64;  // The last tiles are smaller.

// Overwrites the lower triangle of `a` with L.
stfd::Graph make_cholesky(const stfd::View<double>& a) {
  const int64_t n = a.shape()[0];
  const auto tile = [&](int64_t row, int64_t column) {
    return a.slice_axis(0, row, std::min(row + kTile, n))
        .slice_axis(1, column, std::min(column + kTile, n));
  };

  stfd::Graph g("cholesky");
  for (int64_t k = 0; k < n; k += kTile) {
    g.potrf(tile(k, k));
    for (int64_t i = k + kTile; i < n; i += kTile) {
      g.trsm(tile(k, k).transposed(), tile(i, k),
             {.triangle = stfd::Triangle::kUpper, .side = stfd::Side::kRight});
    }
    for (int64_t i = k + kTile; i < n; i += kTile) {
      g.syrk(tile(i, k), tile(i, i), {.alpha = -1.0});
      for (int64_t j = k + kTile; j < i; j += kTile)
        g.matmul(tile(i, k), tile(j, k).transposed(), tile(i, j), {.alpha = -1.0, .beta = 1.0});
    }
  }
  return g;
}

// The covariance of noisy measurements of a smooth curve.
double entry(int64_t row, int64_t column) {
  return 1 / (1 + std::pow((row - column) / 20.0, 2)) + (row == column ? 0.1 : 0);
}

// |A - L L^T| / |A| in the Frobenius norm, for an L that is stored by columns.
double relative_residual(const std::vector<double>& l) {
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < kOrder; ++i) {
    for (int64_t j = 0; j < kOrder; ++j) {
      double rest = entry(i, j);
      for (int64_t k = 0; k <= std::min(i, j); ++k) rest -= l[k * kOrder + i] * l[k * kOrder + j];
      error += rest * rest;
      norm += entry(i, j) * entry(i, j);
    }
  }
  return std::sqrt(error / norm);
}

}  // namespace

int main() {
  std::vector<double> values(kOrder * kOrder);
  for (int64_t at = 0; at < kOrder * kOrder; ++at) values[at] = entry(at % kOrder, at / kOrder);

  stfd::Client client;
  const auto storage = client.array(values, stfd::Extents{kOrder, kOrder});
  // Any layout works. cuSOLVER factors a lower triangle fastest if it is stored by columns.
  const stfd::Graph graph = make_cholesky(storage.transposed());
  client.submit(graph).wait();

  const double residual = relative_residual(storage.to_vector());
  std::cout << graph.tasks() << " tasks; relative residual " << residual << '\n';
  return residual < 1e-12 ? 0 : 1;
}
