#pragma once

#include <span>

#include "absl/status/status.h"
#include "daemon/ir/plan.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// Refuses a task that may read a temporary before any has written it, whatever the bindings.
absl::Status CheckTemporaries(const Program& program);

// The same for one launch, in which a task may have nothing to do and a repeat no round.
absl::Status CheckTemporaries(const Program& program, const Frame& frame,
                              std::span<const Form> forms);

}  // namespace stfd
