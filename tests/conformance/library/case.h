#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stfd/stfd.h"
#include "tests/conformance/library/tensor.h"

namespace stfd::test {

using Operands = std::vector<Operand>;
using Arguments = std::vector<Argument>;

// A routine with its options: how to ask the daemon for it, and what graph.proto says that it does.
struct Task {
  std::string name;
  std::string modes;  // For each array: 'r' is read, 'w' is written, and 'u' is both.
  Tensors numbers;    // Of rank 0.
  // How far a result may be off: as a share of its size, or of 1 if it is smaller. With none, even
  // the signs of zeros and NaNs must be right.
  std::optional<Real> tolerance;
  std::function<TaskRef(Graph& graph, const Operands& arrays, const Arguments& numbers)> add;
  // It need not round what it writes.
  std::function<void(Tensors& arrays, const Reals& numbers)> reference;
};

inline std::optional<Argument> At(const Arguments& numbers, size_t index) {
  return index < numbers.size() ? std::optional(numbers[index]) : std::nullopt;
}

inline Tensors Factors(Real alpha, std::optional<Real> beta) {
  Tensors factors = {Number(kFloat64, alpha)};
  if (beta) factors.push_back(Number(kFloat64, *beta));
  return factors;
}

// alpha * product + beta * old. Without beta, or if it is 0, `old` does not count even as NaN.
inline Real Scaled(const Reals& factors, Real product, Real old) {
  return factors[0] * product + (factors.size() < 2 || factors[1] == 0 ? 0 : factors[1] * old);
}

// How an array lies in its buffer. Each has guard values before, behind and in its gaps.
enum class Layout : uint8_t {
  kDense,           // Row-major, at a multiple of 256 bytes.
  kMisaligned,      // One element further.
  kStrided,         // With no unit stride.
  kReversed,        // Backwards along each axis.
  kTransposed,      // Each matrix is column-major.
  kTile,            // A part of a wider array, at an odd offset.
  kTransposedTile,  // Both.
};
inline constexpr int kLayouts = 7;

// A task, and what its arrays hold before it.
struct Case {
  Task task;
  Tensors arrays;
  std::vector<Layout> layouts = {Layout::kDense};  // For the arrays in turn, again and again.
};
using Cases = std::vector<Case>;

inline void Append(Cases& cases, Cases more) {
  for (Case& test : more) cases.push_back(std::move(test));
}

inline Case LaidOut(Case test, std::vector<Layout> layouts) {
  test.layouts = std::move(layouts);
  return test;
}

inline Case Within(Real tolerance, Case test) {
  test.task.tolerance = tolerance;
  return test;
}

}  // namespace stfd::test
