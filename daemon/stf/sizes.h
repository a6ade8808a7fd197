#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// Fills `frame.sizes` from the bound ones, from the shapes of `frame.views` and from formulas,
// gives temporaries their views, and checks every view against the shape of its slot.
absl::Status ResolveSizes(const Program& program, std::vector<std::optional<int64_t>> bound,
                          Frame& frame);

}  // namespace stfd
