#include "client/cpp/dial.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "grpcpp/create_channel_posix.h"
#include "posix/socket.h"
#include "stfd/error.h"

namespace stfd::detail {

std::string SocketPath(const std::string& given) {
  if (!given.empty()) return given;
  const char* variable = std::getenv("STFD_SOCKET");
  return variable != nullptr && *variable != '\0' ? variable : "/run/stfd/stfd.sock";
}

posix::UniqueFd Connect(const std::string& path) {
  posix::UniqueFd socket = posix::ConnectUnix(path);
  if (socket) return socket;
  const int number = errno;
  const std::string message =
      "cannot reach stfd at " + path + ": " + std::generic_category().message(number);
  if (number == EACCES)
    throw Error(ErrorCode::kPermissionDenied, message + "; is this user in the socket's group?");
  throw Error(ErrorCode::kUnavailable, message + "; start the daemon, or set STFD_SOCKET");
}

// From a socket of our own, because gRPC would hide why it cannot connect, and would reconnect.
std::shared_ptr<grpc::ChannelInterface> Dial(const std::string& path) {
  posix::UniqueFd socket = Connect(path);
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomInsecureChannelFromFd("stfd", socket.Release(), arguments);
}

}  // namespace stfd::detail
