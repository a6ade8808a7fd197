// Cases of dense linear algebra. Their references are the textbook's loops.
#pragma once

#include <cstdint>
#include <optional>

#include "tests/conformance/library/case.h"
#include "tests/conformance/library/dice.h"

namespace stfd::test {

struct MatmulKind {
  std::optional<DataType> result;  // The factors' type if empty.
  Real alpha = 1;
  std::optional<Real> beta;  // Without it, or with 0, the result holds NaN before.
  bool bias = false;
  Activation activation = Activation::kNone;
};

// The factors are small integers, so that sums are exact.
Case MatmulCase(Dice& dice, DataType type, const Extents& a, const Extents& b,
                const MatmulKind& kind = {});

// In these, the triangle that must not count holds NaN and numbers that stand out.
Case SyrkCase(Dice& dice, DataType type, int64_t n, int64_t k, Triangle triangle, Real alpha,
              Real beta);
// `b` has the shape (m, n). With `unit_diagonal`, the diagonal holds NaN.
Case TrsmCase(Dice& dice, DataType type, int64_t m, int64_t n, Triangle triangle, Side side,
              bool unit_diagonal, Real alpha);
Case PotrfCase(Dice& dice, DataType type, int64_t n, Triangle triangle);

}  // namespace stfd::test
