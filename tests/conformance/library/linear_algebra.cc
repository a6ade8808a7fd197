#include "tests/conformance/library/linear_algebra.h"

#include <cmath>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

namespace stfd::test {
namespace {

// A matrix in a tensor's values, or its transpose.
struct Matrix {
  Real& operator()(int64_t i, int64_t j) const { return first[i * down + j * across]; }
  Matrix Transposed(bool wanted = true) const {
    return wanted ? Matrix{first, across, down} : *this;
  }

  Real* first;
  int64_t down;
  int64_t across;
};

Matrix MatrixOf(Tensor& tensor) { return {tensor.values.data(), tensor.shape[1], 1}; }

// Its lower triangle is the one that counts.
Matrix LowerOf(Tensor& tensor, Triangle triangle) {
  return MatrixOf(tensor).Transposed(triangle == Triangle::kUpper);
}

std::string NameOf(Triangle triangle) { return triangle == Triangle::kUpper ? "upper " : "lower "; }

// Of row i of `a` and row j of `b`.
Real Dot(const Matrix& a, int64_t i, const Matrix& b, int64_t j, int64_t length) {
  Real sum = 0;
  for (int64_t p = 0; p < length; ++p)
    sum += a.first[i * a.down + p * a.across] * b.first[j * b.down + p * b.across];
  return sum;
}

Real Activate(Activation activation, Real x) {
  if (activation == Activation::kRelu) return x > 0 ? x : 0;
  if (activation == Activation::kNone) return x;
  const Real scale = std::sqrt(2 / std::numbers::pi_v<Real>);
  return x / 2 * (1 + std::tanh(scale * (x + 0.044715L * x * x * x)));
}

int64_t BatchOf(const Extents& factor) { return factor.size() == 3 ? factor[0] : 1; }

struct ProductShape {
  ProductShape(const Extents& a, const Extents& b)
      : batch(BatchOf(a) == 1 ? BatchOf(b) : BatchOf(a)),
        m(a.size() == 1 ? 1 : a[a.size() - 2]),
        n(b.size() == 1 ? 1 : b[b.size() - 1]),
        k(a[a.size() - 1]) {
    std::vector<int64_t> extents;
    if (a.size() == 3 || b.size() == 3) extents.push_back(batch);
    if (a.size() > 1) extents.push_back(m);
    if (b.size() > 1) extents.push_back(n);
    result = Extents(extents);
  }

  int64_t batch, m, n, k;
  Extents result;
};

void Multiply(const MatmulKind& kind, Tensors& arrays, const Reals& factors) {
  const ProductShape shape(arrays[0].shape, arrays[1].shape);
  const auto entry = [](Tensor& factor, int64_t index, int64_t rows, int64_t columns) {
    return Matrix{factor.values.data() + index % BatchOf(factor.shape) * rows * columns, columns,
                  1};
  };
  Reals& result = arrays.back().values;
  for (int64_t at = 0; at < std::ssize(result); ++at) {
    const int64_t index = at / (shape.m * shape.n);
    const Real sum =
        Dot(entry(arrays[0], index, shape.m, shape.k), at / shape.n % shape.m,
            entry(arrays[1], index, shape.k, shape.n).Transposed(), at % shape.n, shape.k);
    const Real bias = kind.bias ? arrays[2].values[at % arrays[2].values.size()] : 0;
    result[at] = Activate(kind.activation, Scaled(factors, sum, result[at]) + bias);
  }
}

// The GPU's tanh is an approximation.
Real MatmulTolerance(DataType result, Activation activation) {
  const Real rounding = size_of(result) == 2 ? Epsilon(result) : 0;
  if (activation != Activation::kGelu) return rounding;
  return rounding + (result == kFloat64 ? 1e-6 : 1e-3);
}

void PoisonOtherTriangle(Tensor& tensor, Triangle triangle) {
  const Matrix lower = LowerOf(tensor, triangle);
  for (int64_t j = 0; j < tensor.shape[0]; ++j) {
    for (int64_t i = 0; i < j; ++i) lower(i, j) = (i + j) % 3 == 0 ? -1000 - i - 2 * j : kNan;
  }
}

// Well conditioned as a triangular matrix, and positive definite as a symmetric one.
Tensor Dominant(Dice& dice, DataType type, int64_t n, Triangle triangle) {
  Tensor tensor = dice.Fractions(type, {n, n}, 1 / std::sqrt(n + 1.0L));
  for (int64_t i = 0; i < n; ++i) MatrixOf(tensor)(i, i) = dice.Between(24, 32) / 8.0L;
  PoisonOtherTriangle(tensor, triangle);
  return tensor;
}

// Of a solve or a factorisation, with a few hundred rows of a Dominant matrix.
Real SolverTolerance(DataType type) { return 200 * Epsilon(type); }

}  // namespace

Case MatmulCase(Dice& dice, DataType type, const Extents& a, const Extents& b,
                const MatmulKind& kind) {
  constexpr const char* kActivations[] = {"", " with relu", " with gelu"};
  const DataType result = kind.result.value_or(type);
  Task task{.name = NameOf(type) + " matmul" + kActivations[static_cast<int>(kind.activation)],
            .modes = std::string(kind.bias ? "rrr" : "rr") + (kind.beta ? 'u' : 'w'),
            .numbers = Factors(kind.alpha, kind.beta),
            .tolerance = MatmulTolerance(result, kind.activation)};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    MatmulOptions options{
        .alpha = numbers[0], .beta = At(numbers, 1), .activation = kind.activation};
    if (kind.bias) options.bias = arrays[2];
    return graph.matmul(arrays[0], arrays[1], arrays.back(), options);
  };
  task.reference = [=](Tensors& arrays, const Reals& factors) { Multiply(kind, arrays, factors); };

  const Extents shape = ProductShape(a, b).result;
  Case test{task, {dice.Integers(type, a, -2, 2), dice.Integers(type, b, -2, 2)}};
  if (kind.bias) test.arrays.push_back(dice.Integers(result, {shape[shape.size() - 1]}, -4, 4));
  test.arrays.push_back(kind.beta.value_or(0) == 0 ? Blank(result, shape)
                                                   : dice.Integers(result, shape, -4, 4));
  return test;
}

Case SyrkCase(Dice& dice, DataType type, int64_t n, int64_t k, Triangle triangle, Real alpha,
              Real beta) {
  Task task{.name = NameOf(triangle) + "syrk",
            .modes = "ru",
            .numbers = Factors(alpha, beta),
            .tolerance = 0};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    return graph.syrk(arrays[0], arrays[1], {numbers[0], numbers[1], triangle});
  };
  task.reference = [=](Tensors& arrays, const Reals& factors) {
    const Matrix a = MatrixOf(arrays[0]);
    const Matrix c = LowerOf(arrays[1], triangle);
    for (int64_t i = 0; i < arrays[0].shape[0]; ++i) {
      for (int64_t j = 0; j <= i; ++j)
        c(i, j) = Scaled(factors, Dot(a, i, a, j, arrays[0].shape[1]), c(i, j));
    }
  };
  Case test{task, {dice.Integers(type, {n, k}), dice.Integers(type, {n, n})}};
  PoisonOtherTriangle(test.arrays[1], triangle);
  return test;
}

Case TrsmCase(Dice& dice, DataType type, int64_t m, int64_t n, Triangle triangle, Side side,
              bool unit_diagonal, Real alpha) {
  const bool right = side == Side::kRight;
  Task task{.name = (right ? "right " : "left ") + NameOf(triangle) +
                    (unit_diagonal ? "unit trsm" : "trsm"),
            .modes = "ru",
            .numbers = Factors(alpha, {}),
            .tolerance = SolverTolerance(type)};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    return graph.trsm(arrays[0], arrays[1], {numbers[0], triangle, side, unit_diagonal});
  };
  task.reference = [=](Tensors& arrays, const Reals& factors) {
    // x a = b is the transpose of a^T x^T = b^T.
    const Matrix a = MatrixOf(arrays[0]).Transposed(right);
    const Matrix x = MatrixOf(arrays[1]).Transposed(right);
    const bool forwards = (triangle == Triangle::kLower) != right;
    const int64_t order = arrays[0].shape[0];
    for (int64_t column = 0; column < arrays[1].shape[right ? 0 : 1]; ++column) {
      for (int64_t step = 0; step < order; ++step) {
        const int64_t i = forwards ? step : order - 1 - step;
        Real rest = factors[0] * x(i, column);
        for (int64_t j = forwards ? 0 : i + 1; j < (forwards ? i : order); ++j)
          rest -= a(i, j) * x(j, column);
        x(i, column) = unit_diagonal ? rest : rest / a(i, i);
      }
    }
  };
  const int64_t order = right ? n : m;
  Case test{task, {Dominant(dice, type, order, triangle), dice.Fractions(type, {m, n})}};
  for (int64_t i = 0; i < order && unit_diagonal; ++i) MatrixOf(test.arrays[0])(i, i) = kNan;
  return test;
}

Case PotrfCase(Dice& dice, DataType type, int64_t n, Triangle triangle) {
  Task task{.name = NameOf(triangle) + "potrf", .modes = "u", .tolerance = SolverTolerance(type)};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.potrf(arrays[0], triangle);
  };
  task.reference = [=](Tensors& arrays, const Reals&) {
    const Matrix l = LowerOf(arrays[0], triangle);
    for (int64_t i = 0; i < arrays[0].shape[0]; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        const Real rest = l(i, j) - Dot(l, i, l, j, j);
        l(i, j) = i == j ? std::sqrt(rest) : rest / l(j, j);
      }
    }
  };
  return {task, {Dominant(dice, type, n, triangle)}};
}

}  // namespace stfd::test
