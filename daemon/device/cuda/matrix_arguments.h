// What the kernels in matrix_kernels.cuh take. Each takes one of these structs.
#pragma once

#include <cstdint>

namespace stfd::cuda {

enum class FloatKind : uint8_t { kFloat16, kBfloat16, kFloat32, kFloat64 };

// Strides are in elements.
struct StridedMatrix {
  void* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;
};

// c = activation(alpha * a b + beta * c + bias), with one thread for each element of c.
struct ProductArguments {
  StridedMatrix a;
  StridedMatrix b;
  StridedMatrix c;
  StridedMatrix bias;  // Its data may be null.
  double alpha;
  double beta;
  int64_t count;  // Of elements in all entries of c.
  uint32_t rows;
  uint32_t columns;
  uint32_t terms;  // Of each sum.
  FloatKind factor_kind;
  FloatKind result_kind;
  bool relu;
  bool gelu;
};

// A square in place, with a grid of one block for each tile.
struct TransposeArguments {
  static constexpr uint32_t kTile = 32;
  static constexpr uint32_t kThreads = 256;

  void* data;
  int64_t leading;
  uint32_t order;
  uint32_t element_bytes;  // 4 or 8.
};

// Looks at one diagonal block of a Cholesky factor, with one block of threads.
struct FactorCheckArguments {
  const void* diagonal;
  int64_t stride;
  const int32_t* info;  // cuSOLVER's.
  uint64_t* violation;
  uint64_t violation_head;  // Its first word.
  int64_t rows_before;
  uint32_t order;
  uint32_t element_bytes;  // 4 or 8.
};

// Overwrites x with alpha * inverse(triangle) x, for a lower triangle of doubles.
struct SubstitutionArguments {
  static constexpr int32_t kMaxOrder = 256;  // Also the threads of a block.
  static constexpr int32_t kColumnsPerBlock = 16;

  StridedMatrix triangle;
  StridedMatrix x;
  double alpha;
  int32_t order;
  int32_t columns;
  bool unit_diagonal;
};

}  // namespace stfd::cuda
