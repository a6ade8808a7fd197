// Keeps a compiler from all files but its own. docs/compiler.md says what it may do.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/status.h"

namespace stfd {

// kAuto takes Landlock if the kernel has it.
enum class SandboxKind : uint8_t { kAuto, kLandlock, kSeccomp };

// The paths have no links in them.
struct Confinement {
  std::vector<std::filesystem::path> readable;  // Files, and folders with all below them.
  std::filesystem::path scratch;                // Regular files may be written directly in it.
  bool runs_programs = false;
};

// Confines the caller, which has one thread, and all that it starts. Its descriptors above standard
// error are closed. With kSeccomp this returns in a child; the parent opens files for it, and then
// ends as it does. After a failure the process must exit.
absl::Status EnterSandbox(SandboxKind kind, const Confinement& confinement);

}  // namespace stfd
