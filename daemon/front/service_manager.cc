#include "daemon/front/service_manager.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "daemon/base/errors.h"
#include "posix/socket.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

std::string TakeVariable(const char* name) {
  const char* value = std::getenv(name);
  std::string text = value != nullptr ? value : "";
  unsetenv(name);
  return text;
}

int SocketOption(int fd, int name) {
  int value = -1;
  socklen_t size = sizeof(value);
  getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

}  // namespace

absl::StatusOr<ServiceManager> ServiceManager::FromEnvironment() {
  constexpr int kFirstPassed = 3;
  const std::string self = absl::StrCat(getpid());
  ServiceManager manager;
  manager.notify_address_ = TakeVariable("NOTIFY_SOCKET");
  const std::string watched = TakeVariable("WATCHDOG_PID");
  if (int64_t microseconds = 0; absl::SimpleAtoi(TakeVariable("WATCHDOG_USEC"), &microseconds) &&
                                microseconds > 0 && (watched.empty() || watched == self)) {
    manager.watchdog_time_ = std::min<std::chrono::microseconds>(
        std::chrono::microseconds(microseconds), std::chrono::hours(24));
  }
  TakeVariable("LISTEN_FDNAMES");
  const std::string count = TakeVariable("LISTEN_FDS");
  if (TakeVariable("LISTEN_PID") != self || count.empty() || count == "0") return manager;
  if (count != "1" || SocketOption(kFirstPassed, SO_DOMAIN) != AF_UNIX ||
      SocketOption(kFirstPassed, SO_TYPE) != SOCK_STREAM ||
      SocketOption(kFirstPassed, SO_ACCEPTCONN) != 1) {
    return Invalid("stfd.socket must have Accept=no and one ListenStream, which is a path");
  }
  manager.socket_ = posix::UniqueFd(kFirstPassed);
  fcntl(kFirstPassed, F_SETFD, FD_CLOEXEC);
  fcntl(kFirstPassed, F_SETFL, O_NONBLOCK);
  return manager;
}

void ServiceManager::Notify(std::string_view lines) const {
  std::optional<sockaddr_un> address = posix::UnixAddress(notify_address_);
  if (!address) return;
  if (address->sun_path[0] == '@') address->sun_path[0] = '\0';
  const posix::UniqueFd out(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(out.get(), lines.data(), lines.size(), MSG_NOSIGNAL | MSG_DONTWAIT,
             reinterpret_cast<const sockaddr*>(&*address),
             offsetof(sockaddr_un, sun_path) + notify_address_.size()) < 0) {
    spdlog::warn("{}", SystemError("telling systemd").message());
  }
}

}  // namespace stfd
