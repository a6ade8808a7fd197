// The shapes of a library task's arrays.
#pragma once

#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "daemon/ir/program.h"
#include "daemon/ir/view.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// By parameter, with rank 0 for a number.
using Geometries = absl::InlinedVector<Geometry, 7>;

// Those that are bound.
Geometries GeometriesOf(const Program& program, const Frame& frame, const Task& task);

// Whether the task has anything to write.
absl::StatusOr<bool> CheckLibraryShapes(const Operation& operation,
                                        std::span<const Geometry> arrays);

}  // namespace stfd
