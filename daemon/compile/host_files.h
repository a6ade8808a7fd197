#pragma once

#include <filesystem>
#include <stop_token>
#include <vector>

#include "daemon/compile/toolchain.h"

namespace stfd {

// What the host's compiler needs to read: the system's programs and libraries, and the folders that
// it says it searches. It may be a wrapper, so it is asked, unconfined and with no client's text.
// The paths may have links in them, or not exist.
std::vector<std::filesystem::path> FilesOfHostCompiler(const Toolchain& host,
                                                       const std::stop_token& stop);

}  // namespace stfd
