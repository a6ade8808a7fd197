// The driver's time to launch a graph grows by over a microsecond for each branch that never joins
// another. So such kernels are lined up: each starts once another has started, and they still
// overlap.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/ir/node.h"

namespace stfd::cuda {

// As many as the GPU has hardware queues.
inline constexpr size_t kStartLines = 32;

struct StartOrder {
  uint16_t first = 0;
  uint16_t second = 0;

  bool operator==(const StartOrder&) const = default;
};

// Lines up nodes without a successor, where the first can hardly be ready later than the second.
std::vector<StartOrder> LineUp(const NodeGraph& graph,
                               absl::FunctionRef<bool(uint16_t)> may_line_up);

}  // namespace stfd::cuda
