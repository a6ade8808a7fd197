#pragma once

#include "absl/status/status.h"
#include "daemon/ir/program.h"

namespace stfd {

// The types and ranks of a library task's arguments. Shapes are checked at each launch.
absl::Status CheckLibraryTypes(const Program& program, const Operation& operation);

// Whether values of the type can be combined in that way.
absl::Status CheckReducible(Reduction reduction, DataType type);

}  // namespace stfd
