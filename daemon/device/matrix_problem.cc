#include "daemon/device/matrix_problem.h"

#include <bit>
#include <utility>

#include "daemon/base/errors.h"

namespace stfd {

Matrix Matrix::Transposed() const {
  Matrix result = *this;
  std::swap(result.rows, result.columns);
  result.layout.column_major = !layout.column_major;
  return result;
}

Matrix Matrix::Block(int32_t row, int32_t column, int32_t block_rows, int32_t block_columns) const {
  const int64_t offset = row * row_stride() + column * column_stride();
  return {address + offset * InfoOf(type).bytes, block_rows, block_columns, layout, type};
}

Matrix Matrix::Entry(int64_t entry) const {
  return {address + entry * layout.batch_stride * InfoOf(type).bytes, rows, columns, layout, type};
}

uint64_t Matrix::SpannedBytes(int32_t batch) const {
  if (count() == 0) return 0;
  return Entry(batch - 1).Block(rows - 1, columns - 1, 1, 1).address + InfoOf(type).bytes - address;
}

MatrixProblem MatrixProblem::Of(const LibraryNode& node) {
  const LibraryCall& call = node.call;
  const bool square = call.routine == Routine::kSyrk || call.routine == Routine::kPotrf;
  const int32_t m = square ? call.n : call.m;
  MatrixProblem problem{.a = {node.a, 0, 0, call.a, call.type},
                        .b = {node.b, 0, 0, call.b, call.type},
                        .c = {node.c, m, call.n, call.c, call.result_type},
                        .bias = {node.bias, 0, 0, {}, call.result_type},
                        .alpha = std::bit_cast<double>(node.alpha),
                        .beta = std::bit_cast<double>(node.beta),
                        .batch = call.batch,
                        .activation = call.activation,
                        .upper = call.upper,
                        .right = call.right,
                        .unit_diagonal = call.unit_diagonal};
  if (call.routine == Routine::kTrsm) {
    problem.a.rows = problem.a.columns = call.right ? call.n : m;
  } else if (call.routine != Routine::kPotrf) {
    problem.a = {node.a, m, call.k, call.a, call.type};
  }
  if (call.routine == Routine::kMatmul) problem.b = {node.b, call.k, call.n, call.b, call.type};
  if (call.bias_alignment != 0) {
    problem.bias = {node.bias, m, call.n, {.alignment = call.bias_alignment}, call.result_type};
  }
  if (call.c.column_major) return problem;

  problem.c = problem.c.Transposed();
  problem.bias = problem.bias.Transposed();
  problem.upper = !call.upper;
  problem.right = !call.right;
  if (call.routine == Routine::kMatmul) {
    problem.a = std::exchange(problem.b, problem.a.Transposed()).Transposed();
  } else if (call.routine == Routine::kTrsm) {
    problem.a = problem.a.Transposed();
  }
  return problem;
}

absl::Status CheckCall(const LibraryCall& call) {
  if (call.routine < Routine::kMatmul) return Invalid("the routine is no dense linear algebra");
  const bool is_matmul = call.routine == Routine::kMatmul;
  const bool narrow = call.type == DataType::kFloat16 || call.type == DataType::kBfloat16;
  if (!InfoOf(call.type).floating || (narrow && !is_matmul) ||
      (call.result_type != call.type && !(narrow && call.result_type == DataType::kFloat32))) {
    return Invalid(NameOf(call.routine), " does not take these element types");
  }
  const MatrixProblem problem = MatrixProblem::Of({call});
  if (problem.c.rows <= 0 || problem.c.columns <= 0 || call.k < 0 || call.batch <= 0 ||
      (call.batch > 1 && !is_matmul)) {
    return Invalid(NameOf(call.routine), " does not take these extents");
  }
  for (const Matrix& matrix : {problem.a, problem.b, problem.c}) {
    if (matrix.count() != 0 &&
        (matrix.layout.leading < matrix.stored_rows() || matrix.layout.batch_stride < 0 ||
         !std::has_single_bit(matrix.layout.alignment))) {
      return Invalid(NameOf(call.routine), " does not take this layout of a matrix");
    }
  }
  return absl::OkStatus();
}

}  // namespace stfd
