#include "daemon/stf/matrices.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "daemon/ir/limits.h"

namespace stfd {
namespace {

struct MatrixAxis {
  int64_t extent = 1;
  int64_t stride = 0;
};

struct Matrices {
  MatrixAxis batch;
  MatrixAxis rows;
  MatrixAxis columns;
};

// A vector is a row.
Matrices MatricesOf(const MatrixRoles& roles, size_t parameter, const Geometry& geometry) {
  const auto from_end = [&](int count) {
    const int axis = geometry.rank - count;
    return axis < 0 ? MatrixAxis() : MatrixAxis{geometry.shape[axis], geometry.strides[axis]};
  };
  Matrices matrices{from_end(3), from_end(2), from_end(1)};
  if (roles.transposed && parameter == roles.b) std::swap(matrices.rows, matrices.columns);
  return matrices;
}

std::optional<int32_t> Leading(const MatrixAxis& outer, const MatrixAxis& dense) {
  if (outer.extent == 0 || dense.extent == 0) return std::max<int64_t>(dense.extent, 1);
  if (dense.extent > 1 && dense.stride != 1) return std::nullopt;
  if (outer.extent == 1) return dense.extent;
  if (outer.stride < dense.extent || outer.stride > limits::kMatrixExtent) return std::nullopt;
  return outer.stride;
}

std::optional<MatrixLayout> BlasLayout(const Matrices& matrices) {
  const bool empty = matrices.rows.extent == 0 || matrices.columns.extent == 0;
  const int64_t batch_stride = matrices.batch.extent == 1 || empty ? 0 : matrices.batch.stride;
  if (batch_stride < 0) return std::nullopt;
  if (const auto leading = Leading(matrices.rows, matrices.columns))
    return MatrixLayout{batch_stride, *leading, /*column_major=*/false};
  if (const auto leading = Leading(matrices.columns, matrices.rows))
    return MatrixLayout{batch_stride, *leading, /*column_major=*/true};
  return std::nullopt;
}

uint8_t AlignmentOf(uint64_t address) { return 1 << std::countr_zero(address | 16); }

}  // namespace

MatrixRoles RolesOf(const Program& program, const Operation& operation) {
  const size_t none = operation.parameters.size();
  if (operation.routine.kind == Routine::kPotrf) return {none, none, 0, none};
  if (operation.routine.kind != Routine::kMatmul) return {0, none, 1, none};
  MatrixRoles roles{0, 1, operation.IndexOf("result"), operation.IndexOf("bias")};
  roles.transposed = program.ParameterSlot(operation, 1).rank == 1;
  if (roles.transposed) std::swap(roles.a, roles.b);
  return roles;
}

bool SuitsCall(const MatrixRoles& roles, size_t parameter, const Geometry& geometry) {
  return parameter == roles.bias ? geometry.Contiguous()
                                 : BlasLayout(MatricesOf(roles, parameter, geometry)).has_value();
}

LibraryCall MakeCall(const Operation& operation, const MatrixRoles& roles, Place place,
                     std::span<const Geometry> arrays, std::span<const uint64_t> addresses) {
  const auto matrices = [&](size_t parameter) {
    return MatricesOf(roles, parameter, arrays[parameter]);
  };
  const auto layout = [&](size_t parameter) {
    if (parameter == arrays.size()) return MatrixLayout();
    MatrixLayout found = *BlasLayout(matrices(parameter));
    found.alignment = AlignmentOf(arrays[parameter].Empty() ? 0 : addresses[parameter]);
    return found;
  };
  const RoutineOptions& options = operation.routine;
  const Matrices c = matrices(roles.c);
  const bool has_k = options.kind == Routine::kMatmul || options.kind == Routine::kSyrk;
  return {.a = layout(roles.a),
          .b = layout(roles.b),
          .c = layout(roles.c),
          .batch = static_cast<int32_t>(c.batch.extent),
          .m = static_cast<int32_t>(c.rows.extent),
          .n = static_cast<int32_t>(c.columns.extent),
          .k = has_k ? static_cast<int32_t>(matrices(roles.a).columns.extent) : 0,
          .routine = options.kind,
          .type = arrays[0].type,
          .result_type = arrays[roles.c].type,
          .activation = options.activation,
          .bias_alignment =
              roles.bias < arrays.size() ? AlignmentOf(addresses[roles.bias]) : uint8_t{0},
          .accumulates = operation.Has("beta"),
          .upper = options.upper,
          .right = options.right,
          .unit_diagonal = options.unit_diagonal,
          .place = place};
}

}  // namespace stfd
