#include "client/cpp/dial.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <system_error>

#include "client/cpp/fork_guard.h"
#include "posix/socket.h"
#include "stfd/error.h"

namespace stfd::detail {
namespace {

// As posix::ConnectUnix.
posix::UniqueFd ConnectUninherited(const std::string& path) {
  const std::optional<sockaddr_un> address = posix::UnixAddress(path);
  if (!address) {
    errno = path.empty() ? ENOENT : ENAMETOOLONG;
    return {};
  }
  posix::UniqueFd socket = OpenUninheritedSocket();
  const auto* name = reinterpret_cast<const sockaddr*>(&*address);
  if (!socket || TEMP_FAILURE_RETRY(connect(socket.get(), name, sizeof(*address))) != 0) return {};
  return socket;
}

}  // namespace

std::string SocketPath(const std::string& given) {
  if (!given.empty()) return given;
  const char* variable = std::getenv("STFD_SOCKET");
  return variable != nullptr && *variable != '\0' ? variable : "/run/stfd/stfd.sock";
}

posix::UniqueFd Connect(const std::string& path) {
  ThrowIfForked();
  posix::UniqueFd socket = ConnectUninherited(path);
  if (socket) return socket;
  const int number = errno;
  const std::string message =
      "cannot reach stfd at " + path + ": " + std::generic_category().message(number);
  if (number == EACCES)
    throw Error(ErrorCode::kPermissionDenied, message + "; is this user in the socket's group?");
  throw Error(ErrorCode::kUnavailable, message + "; start the daemon, or set STFD_SOCKET");
}

}  // namespace stfd::detail
