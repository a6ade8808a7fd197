#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/compile/source_unit.h"
#include "daemon/compile/toolchain.h"

namespace stfd {

// A handle from dlopen. NVRTC then needs no more files but headers.
absl::StatusOr<void*> LoadNvrtc(const std::filesystem::path& path);

// To a cubin. `code.log` is set whatever the outcome.
absl::Status CompileWithNvrtc(void* library, const Toolchain& nvrtc, const SourceUnit& unit,
                              CompiledCode& code);

}  // namespace stfd
