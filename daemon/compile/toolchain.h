// Finds the compilers and their headers, and identifies them without loading or running anything.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/base/digest.h"

namespace stfd {

struct Toolchain {
  bool for_host = false;
  std::filesystem::path compiler;    // NVRTC's library, or the host's program.
  std::vector<std::string> options;  // Never a client's text.
  // Real paths. For the host it is empty, because that compiler has to be run to know them.
  std::vector<std::filesystem::path> readable;
  Digest compiler_stamp;
  // Of all but the source that shapes the code: the compiler, its options and its headers.
  Digest identity;

  bool CompilerHasChanged() const;
};

// The headers that ship with this program; empty if they are not there.
std::filesystem::path FindShippedHeaders(const std::filesystem::path& program);

// It lists the include folders, which takes some milliseconds. `shipped_headers` may be empty.
absl::StatusOr<Toolchain> FindNvrtc(uint32_t compute_capability,
                                    const std::filesystem::path& shipped_headers,
                                    bool toolkit_headers);
// `name` is looked up on PATH if it has no slash. Empty if there is no such program.
std::filesystem::path LocateProgram(const std::string& name);
absl::StatusOr<Toolchain> FindHostCompiler(const std::string& name);

}  // namespace stfd
