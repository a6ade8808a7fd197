// A LibraryNode in the terms of BLAS, for both back ends.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "daemon/ir/node.h"

namespace stfd {

// A matrix in memory, or a batch of them.
struct Matrix {
  uint64_t address = 0;
  int32_t rows = 0;
  int32_t columns = 0;
  MatrixLayout layout;
  DataType type = DataType::kNone;

  // In elements.
  int64_t row_stride() const { return layout.column_major ? 1 : layout.leading; }
  int64_t column_stride() const { return layout.column_major ? layout.leading : 1; }
  // Its extents if it is read as column-major.
  int32_t stored_rows() const { return layout.column_major ? rows : columns; }
  int32_t stored_columns() const { return layout.column_major ? columns : rows; }
  int64_t count() const { return int64_t{rows} * columns; }

  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(address);
  }

  Matrix Transposed() const;
  Matrix Block(int32_t row, int32_t column, int32_t block_rows, int32_t block_columns) const;
  Matrix Entry(int64_t entry) const;
  // From its address to the end of the last entry. 0 if it is empty.
  uint64_t SpannedBytes(int32_t batch) const;
};

// The fields mean what LibraryCall's do. Matrices that a routine does not have are empty.
struct MatrixProblem {
  // Transposes the whole problem if that makes c column-major.
  static MatrixProblem Of(const LibraryNode& node);

  Matrix a;
  Matrix b;
  Matrix c;
  Matrix bias;  // As large as c, with a leading dimension of 0.
  double alpha = 1;
  double beta = 0;
  int32_t batch = 1;
  Activation activation = Activation::kNone;
  bool upper = false;
  bool right = false;
  bool unit_diagonal = false;

  bool has_bias() const { return bias.count() != 0; }
};

// Refuses a call that breaks the rules in library_call.h. A library would print, or fault.
absl::Status CheckCall(const LibraryCall& call);

}  // namespace stfd
