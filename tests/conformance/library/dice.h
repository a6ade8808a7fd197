#pragma once

#include <cstdint>
#include <random>

#include "tests/conformance/library/tensor.h"

namespace stfd::test {

// Seeded inputs.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  // Both ends are included.
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }

  // Small ones keep floating-point sums exact, in whatever order they are added.
  Tensor Integers(DataType type, const Extents& shape, int64_t low = -8, int64_t high = 8);
  // From the type's whole range, without NaN.
  Tensor AnyValues(DataType type, const Extents& shape);
  // Between -bound and bound, with all their digits.
  Tensor Fractions(DataType type, const Extents& shape, Real bound = 1);
  Tensor Choices(DataType type, const Extents& shape, const Reals& choices);
  // Inputs for which this reduction into `result` is exact, and keeps changing.
  Tensor InputsOf(Reduction reduction, DataType type, DataType result, const Extents& shape);
  // Runs of equal keys, from one item to `longest`. Neighbouring runs may differ in just one bit.
  Tensor Keys(DataType type, int64_t count, int64_t longest);
  // Of segments that cover `count` items. Some are empty, and one has a third of the items.
  Tensor Offsets(DataType type, int64_t segments, int64_t count);

 private:
  std::mt19937_64 random_;
};

}  // namespace stfd::test
