#pragma once

#include "daemon/ir/plan.h"

namespace stfd {

// Rewrites the two ends of a copy, which have one shape and are not empty, to move the same
// elements with as few axes as can be: at least one, the densest last. True if both are then one
// run of bytes.
bool SimplifyCopy(Operand& from, Operand& to);

// Row-major without gaps, except that an axis with a stride of 0 keeps it.
Geometry Packed(const Geometry& geometry);
// What Packed(geometry) takes.
int64_t PackedBytes(const Geometry& geometry);

}  // namespace stfd
