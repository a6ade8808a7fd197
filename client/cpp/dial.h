#pragma once

#include <memory>
#include <string>

#include "posix/unique_fd.h"

namespace grpc {
class ChannelInterface;
}  // namespace grpc

namespace stfd::detail {

// `given`, or else $STFD_SOCKET, or else the system's.
std::string SocketPath(const std::string& given);

// These throw an Error that says what to do.
posix::UniqueFd Connect(const std::string& path);
std::shared_ptr<grpc::ChannelInterface> Dial(const std::string& path);

}  // namespace stfd::detail
