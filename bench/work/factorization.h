// Cholesky factorization in double precision: what all contenders have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/harness/settings.h"

namespace stfd::bench {

// One task of the tile algorithm, in step k. Tiles are named by their first row and column.
struct TileTask {
  enum class Routine : uint8_t {
    kPotrf,  // Factors tile (k, k).
    kTrsm,   // Tile (i, k) is divided by the transpose of (k, k).
    kSyrk,   // Tile (i, i) loses (i, k) times its transpose.
    kGemm,   // Tile (i, j) loses (i, k) times the transpose of (j, k).
  };

  Routine routine;
  int64_t i, j, k;  // It changes tile (i, j).
};

// In program order.
std::vector<TileTask> TileTasks(const Tiling& tiling);

// Factors the matrix of test_matrix.h in place, again and again. Restoring it is not timed.
class Factorization : public Contender {
 public:
  explicit Factorization(int64_t order) : order_(order) {}

  std::vector<double> Sample(size_t count) final;
  // Contenders may share their matrix, so this factors it once more.
  void Check() final;

 protected:
  // These return when they are done.
  virtual void Restore() = 0;
  virtual void Factor() = 0;
  virtual std::vector<double> MatrixTimes(const std::vector<double>& x) = 0;   // Once restored.
  virtual std::vector<double> FactorsTimes(const std::vector<double>& x) = 0;  // L L^T x

 private:
  int64_t order_;
};

}  // namespace stfd::bench
