// Cases of the parallel algorithms. Their references are plain loops and the standard library.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "tests/conformance/library/case.h"

namespace stfd::test {

using Axis = std::optional<uint32_t>;

// Source text over `a` and `b`, or over `x` alone, and what it means.
struct Text {
  std::string source;
  std::function<Real(Real a, Real b)> meaning;
};

// Associative, and not commutative: the last value that is no multiple of 3, or else the first.
Text LastValid();

struct ScanKind {
  Reduction reduction = Reduction::kSum;
  std::optional<Text> op;  // Instead of the reduction.
  bool inclusive = true;
  std::optional<Real> initial;
  std::optional<Text> equal;
};

Case ReduceCase(Tensor values, DataType result, Reduction reduction, Axis axis = {});
Case SegmentedReduceCase(Tensor values, Tensor offsets, DataType result, Reduction reduction);
Case ArgReduceCase(Tensor values, Reduction reduction, bool with_value, Axis axis = {});
Case ScanCase(Tensor values, DataType result, const ScanKind& kind);
Case ScanByKeyCase(Tensor keys, Tensor values, DataType result, const ScanKind& kind);
Case SortCase(Tensor keys, bool descending);
Case SortPairsCase(Tensor keys, Tensor values, bool descending);
Case SelectCase(Tensor values, Tensor flags);
Case SelectIfCase(Tensor values, const Text& predicate);
Case HistogramCase(Tensor samples, DataType counts, int64_t bins, Real lower, Real upper);
Case HistogramCase(Tensor samples, DataType counts, Tensor edges);
Case SpmvCase(Tensor row_offsets, Tensor columns, Tensor values, Tensor x, Tensor y, Real alpha,
              std::optional<Real> beta);

}  // namespace stfd::test
