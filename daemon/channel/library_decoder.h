#pragma once

#include "absl/status/status.h"
#include "daemon/ir/program.h"
#include "stfd/v1/graph.pb.h"

namespace stfd {

// Gives the operation its kind, options and parameters.
absl::Status DecodeLibrary(const v1::Library& given, Operation& operation);

}  // namespace stfd
