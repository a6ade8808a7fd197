// The driver's time to launch a graph grows with its width, by over a microsecond a branch. So the
// kernels of a wide graph are lined up: each starts once another has started, and they still
// overlap.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/ir/node.h"

namespace stfd::cuda {

// As many as the GPU has hardware queues, which a wider graph's branches share in any case.
inline constexpr size_t kStartLines = 32;

struct StartOrder {
  uint16_t first = 0;
  uint16_t second = 0;

  bool operator==(const StartOrder&) const = default;
};

// Lines up nodes that have the same predecessors and successors, and all those without a successor.
// Any other node would hold back work that does not depend on the one before it in the line.
std::vector<StartOrder> LineUp(const Topology& topology,
                               absl::FunctionRef<bool(uint16_t)> may_line_up);

}  // namespace stfd::cuda
