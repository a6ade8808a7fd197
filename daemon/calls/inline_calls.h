#pragma once

#include "absl/status/status.h"
#include "stfd/v1/graph.pb.h"

namespace stfd {

// Rewrites an untrusted graph to one without calls and subgraphs, which has yet to be decoded. Its
// own slots keep their indices and names, and those of each call follow. Errors number tasks as the
// result would, and leave the graph's meaning as it was.
absl::Status InlineCalls(v1::GraphDef& graph);

}  // namespace stfd
