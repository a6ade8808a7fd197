#pragma once

#include "absl/status/status.h"
#include "daemon/compile/source_unit.h"
#include "daemon/compile/toolchain.h"

namespace stfd {

// Loads NVRTC and compiles to a cubin. `code.log` is set whatever the outcome.
absl::Status CompileWithNvrtc(const Toolchain& nvrtc, const SourceUnit& unit, CompiledCode& code);

}  // namespace stfd
