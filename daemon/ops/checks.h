#pragma once

#include "absl/status/status.h"
#include "daemon/ir/program.h"

namespace stfd {

// The rules of an operation's kind that do not depend on bindings. It has at least one task.
absl::Status CheckOperation(const Program& program, const Operation& operation);

}  // namespace stfd
