#pragma once

#include <string>

#include "posix/unique_fd.h"

namespace stfd::detail {

// `given`, or else $STFD_SOCKET, or else the system's.
std::string SocketPath(const std::string& given);

// Throws an Error that says what to do.
posix::UniqueFd Connect(const std::string& path);

}  // namespace stfd::detail
