// The short-lived process that compiles one source. A compiler that crashes, hangs or eats memory
// takes only this with it.
#pragma once

#include <filesystem>

#include "daemon/compile/sandbox.h"
#include "daemon/compile/source_unit.h"
#include "daemon/compile/toolchain.h"

namespace stfd {

// It is started as `stfd compiler FOLDER`, works in that folder, and prints its log.
inline constexpr const char* kCompilerRole = "compiler";
// Its exit status when the tool that it needs cannot be loaded, confined or run.
inline constexpr int kCompilerMissing = 127;

// False on failure, with errno set.
bool WriteJob(const std::filesystem::path& folder, const Toolchain& toolchain, SandboxKind sandbox,
              const SourceUnit& unit);
[[noreturn]] void RunCompilerProcess(const std::filesystem::path& folder);
// After it has succeeded. All but the log.
CompiledCode ReadJobResult(const std::filesystem::path& folder);

}  // namespace stfd
