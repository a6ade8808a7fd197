// Puts the arrays of a linear algebra task into the terms of BLAS.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "daemon/ir/library_call.h"
#include "daemon/ir/program.h"
#include "daemon/ir/view.h"

namespace stfd {

// Which parameters are the a, b and c of a LibraryCall; one past the last for none.
struct MatrixRoles {
  size_t a = 0;
  size_t b = 0;
  size_t c = 0;
  size_t bias = 0;
  // A matrix times a vector is done as a row times the transpose, where a bias is along a row.
  bool transposed = false;
};

MatrixRoles RolesOf(const Program& program, const Operation& operation);

// Whether a call can work on an array that lies like this.
bool SuitsCall(const MatrixRoles& roles, size_t parameter, const Geometry& geometry);

// Both go by parameter. Each array suits the call. Only the low bits of an address matter.
LibraryCall MakeCall(const Operation& operation, const MatrixRoles& roles, Place place,
                     std::span<const Geometry> arrays, std::span<const uint64_t> addresses);

}  // namespace stfd
