#include "daemon/device/host_algebra.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <numbers>

#include "daemon/base/errors.h"
#include "daemon/device/matrix_problem.h"
#include "daemon/device/openblas.h"
#include "daemon/ir/entries.h"

namespace stfd {
namespace {

LibraryTable<OpenBlas> openblas;

// Each caller takes one of OpenBLAS's buffers. A small build has 50, of which its own threads may
// hold half. Beyond them it prints, and in the end exits.
class BlasTurn {
 public:
  BlasTurn() {
    std::unique_lock lock(mutex);
    ended.wait(lock, [] { return callers < kMaxCallers; });
    ++callers;
  }
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
  ~BlasTurn() {
    const std::scoped_lock lock(mutex);
    --callers;
    ended.notify_one();
  }

 private:
  static constexpr int kMaxCallers = 24;

  static inline std::mutex mutex;
  static inline std::condition_variable ended;
  static inline int callers = 0;
};

template <typename T>
auto ByType(auto for_float, auto for_double) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return for_float;
  } else {
    return for_double;
  }
}

template <typename T>
T& ElementOf(const Matrix& matrix, int64_t row, int64_t column) {
  return matrix.data<T>()[row * matrix.row_stride() + column * matrix.column_stride()];
}

CBLAS_TRANSPOSE TransposeOf(const Matrix& matrix) {
  return matrix.layout.column_major ? CblasNoTrans : CblasTrans;
}

bool IsNarrow(DataType type) { return InfoOf(type).bytes == 2; }

float Widen(uint16_t bits, DataType type) {
  if (type == DataType::kFloat16) return std::bit_cast<_Float16>(bits);
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

// To the nearest, and from a tie to the even one.
uint16_t Narrow(float value, DataType type) {
  if (type == DataType::kFloat16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// The matrix itself, or for a 16-bit one a dense float32 matrix at `unused`, which it advances.
Matrix StandIn(const Matrix& matrix, uint64_t& unused) {
  if (!IsNarrow(matrix.type)) return matrix;
  const MatrixLayout layout{.leading = matrix.stored_rows(),
                            .column_major = matrix.layout.column_major};
  const Matrix wide{unused, matrix.rows, matrix.columns, layout, DataType::kFloat32};
  unused += matrix.count() * sizeof(float);
  return wide;
}

void WidenInto(const Matrix& from, const Matrix& to) {
  for (int64_t column = 0; column < from.stored_columns(); ++column) {
    const uint16_t* line = from.data<uint16_t>() + column * from.layout.leading;
    std::transform(line, line + from.stored_rows(), to.data<float>() + column * to.layout.leading,
                   [&](uint16_t bits) { return Widen(bits, from.type); });
  }
}

// BLAS is left no sum without terms, and no NaN to multiply by a beta of 0.
template <typename T>
void Scale(T* first, int64_t count, T beta) {
  std::transform(first, first + count, first, [&](T x) { return beta == 0 ? 0 : beta * x; });
}

template <typename T>
T Activate(T x, Activation activation) {
  if (activation == Activation::kRelu) return x < 0 ? 0 : x;
  if (activation == Activation::kNone) return x;
  constexpr T kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / 2 * (1 + std::tanh(kScale * (x + static_cast<T>(0.044715) * x * x * x)));
}

// Adds the bias to `sums` and activates them, into `result`, which may be the same.
template <typename T>
void FinishProduct(const MatrixProblem& problem, const Matrix& sums, const Matrix& result) {
  const bool narrow = IsNarrow(result.type);
  if (!narrow && !problem.has_bias() && problem.activation == Activation::kNone) return;
  for (int64_t column = 0; column < sums.columns; ++column) {
    for (int64_t row = 0; row < sums.rows; ++row) {
      T x = ElementOf<T>(sums, row, column);
      if (problem.has_bias()) {
        x += narrow ? Widen(ElementOf<uint16_t>(problem.bias, row, column), result.type)
                    : ElementOf<T>(problem.bias, row, column);
      }
      x = Activate(x, problem.activation);
      if (narrow) {
        ElementOf<uint16_t>(result, row, column) = Narrow(x, result.type);
      } else {
        ElementOf<T>(result, row, column) = x;
      }
    }
  }
}

template <typename T>
void HostMatmul(const MatrixProblem& problem, uint64_t workspace) {
  const Matrix wide_a = StandIn(problem.a, workspace);
  const Matrix wide_b = StandIn(problem.b, workspace);
  const Matrix wide_c = StandIn(problem.c, workspace);
  const T beta = problem.beta;
  const int32_t k = problem.a.columns;
  for (int32_t entry = 0; entry < problem.batch; ++entry) {
    const auto load = [&](const Matrix& given, const Matrix& wide, bool is_read) {
      if (is_read && IsNarrow(given.type) && (entry == 0 || given.layout.batch_stride != 0)) {
        WidenInto(given.Entry(entry), wide);
      }
      return wide.Entry(entry);
    };
    const Matrix a = load(problem.a, wide_a, k > 0);
    const Matrix b = load(problem.b, wide_b, k > 0);
    const Matrix c = load(problem.c, wide_c, beta != 0);
    for (int32_t column = 0; (beta == 0 || k == 0) && column < c.columns; ++column) {
      Scale(&ElementOf<T>(c, 0, column), c.rows, beta);
    }
    if (k > 0) {
      ByType<T>(openblas->cblas_sgemm, openblas->cblas_dgemm)(
          CblasColMajor, TransposeOf(a), TransposeOf(b), c.rows, c.columns, k, problem.alpha,
          a.data<T>(), a.layout.leading, b.data<T>(), b.layout.leading, beta, c.data<T>(),
          c.layout.leading);
    }
    FinishProduct<T>(problem, c, problem.c.Entry(entry));
  }
}

template <typename T>
void HostSyrk(const MatrixProblem& problem) {
  const Matrix& a = problem.a;
  const Matrix& c = problem.c;
  const T beta = problem.beta;
  for (int32_t column = 0; (beta == 0 || a.columns == 0) && column < c.columns; ++column) {
    Scale(&ElementOf<T>(c, problem.upper ? 0 : column, column),
          problem.upper ? column + 1 : c.rows - column, beta);
  }
  if (a.columns == 0) return;
  ByType<T>(openblas->cblas_ssyrk, openblas->cblas_dsyrk)(
      CblasColMajor, problem.upper ? CblasUpper : CblasLower, TransposeOf(a), c.rows, a.columns,
      problem.alpha, a.data<T>(), a.layout.leading, beta, c.data<T>(), c.layout.leading);
}

template <typename T>
void HostTrsm(const MatrixProblem& problem) {
  const Matrix& a = problem.a;
  const Matrix& c = problem.c;
  ByType<T>(openblas->cblas_strsm, openblas->cblas_dtrsm)(
      CblasColMajor, problem.right ? CblasRight : CblasLeft,
      problem.upper == a.layout.column_major ? CblasUpper : CblasLower, TransposeOf(a),
      problem.unit_diagonal ? CblasUnit : CblasNonUnit, c.rows, c.columns, problem.alpha,
      a.data<T>(), a.layout.leading, c.data<T>(), c.layout.leading);
}

template <typename T>
void HostPotrf(const MatrixProblem& problem, Violation& violation) {
  Matrix c = problem.c;
  char triangle = problem.upper ? 'U' : 'L';
  int minor = 0;
  ByType<T>(openblas->spotrf_, openblas->dpotrf_)(&triangle, &c.rows, c.data<T>(),
                                                  &c.layout.leading, &minor);
  // OpenBLAS takes a NaN for positive.
  for (int32_t i = 0; i < (minor > 0 ? minor : c.rows); ++i) {
    if (std::isnan(ElementOf<T>(c, i, i))) minor = i + 1;
  }
  if (minor > 0 && violation.kind == Violation::Kind::kNone) {
    violation = {.kind = Violation::Kind::kNotPositiveDefinite, .index = minor};
  }
}

template <typename T>
void RunRoutine(const LibraryNode& node) {
  const MatrixProblem problem = MatrixProblem::Of(node);
  switch (node.call.routine) {
    case Routine::kMatmul:
      return HostMatmul<T>(problem, node.workspace);
    case Routine::kSyrk:
      return HostSyrk<T>(problem);
    case Routine::kTrsm:
      return HostTrsm<T>(problem);
    default:
      return HostPotrf<T>(problem, *reinterpret_cast<Violation*>(node.violation));
  }
}

}  // namespace

void KeepOpenBlasOnCallingThreads() { setenv("OPENBLAS_NUM_THREADS", "1", 0); }

absl::Status OpenHostAlgebra(std::span<const std::string> folders) {
  return openblas.Open(folders);
}

absl::StatusOr<CallCost> PrepareHostCall(const LibraryCall& call) {
  RETURN_IF_ERROR(CheckCall(call));
  RETURN_IF_ERROR(openblas.CheckOpen());
  // Beside a GPU, a second node waits for the task.
  return CallCost{HostWorkspaceBytes(call), call.place == kHost ? 2U : 1U};
}

uint64_t HostWorkspaceBytes(const LibraryCall& call) {
  const MatrixProblem problem = MatrixProblem::Of({call});
  uint64_t bytes = 0;
  for (const Matrix& matrix : {problem.a, problem.b, problem.c}) StandIn(matrix, bytes);
  return bytes;
}

void CallOnThisThread(const LibraryNode& node) {
  const BlasTurn turn;
  if (node.call.type == DataType::kFloat64) return RunRoutine<double>(node);
  RunRoutine<float>(node);
}

}  // namespace stfd
