#pragma once

#include "absl/status/status.h"
#include "daemon/compile/sandbox.h"

namespace stfd {

// Uses only what the first ABI has, so that it acts alike on all. The system call filter covers
// what later ones add. After a failure nothing is restricted.
absl::Status RestrictWithLandlock(const Confinement& confinement);

}  // namespace stfd
