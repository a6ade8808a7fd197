#pragma once

#include "absl/status/statusor.h"
#include "daemon/ir/program.h"
#include "stfd/v1/graph.pb.h"

namespace stfd {

// Checks every index, limit and type of an untrusted graph. The rules of each kind of operation
// are in daemon/ops. Takes time linear in the graph's size.
absl::StatusOr<Program> DecodeGraph(const v1::GraphDef& graph);

}  // namespace stfd
