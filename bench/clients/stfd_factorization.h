#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bench/work/factorization.h"
#include "stfd/stfd.h"

namespace stfd::bench {

enum class Layout : uint8_t { kByColumns, kByRows };

// The tile algorithm as one prepared graph.
class StfdFactorization final : public Factorization {
 public:
  StfdFactorization(Client& client, const View<double>& storage, int64_t tile, Layout layout);

  const Report& report() const { return report_; }  // Of the last launch.

 private:
  Graph BuildTiles() const;
  // Element i of the result sums `term`, an expression in a, x and i, over the index `at`.
  std::vector<double> Multiply(const char* term, const std::vector<double>& x);

  void Restore() override;
  void Factor() override;
  std::vector<double> MatrixTimes(const std::vector<double>& x) override;
  std::vector<double> FactorsTimes(const std::vector<double>& x) override;

  Client& client_;
  View<double> storage_;
  View<double> a_;
  int64_t n_;
  int64_t tile_;
  std::optional<Prepared> graph_;  // From the first launch on.
  Report report_;
};

}  // namespace stfd::bench
