#include "daemon/compile/trapped_opens.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>

#include "daemon/base/errors.h"
#include "daemon/compile/syscall_filter.h"
#include "posix/socket.h"

namespace stfd {
namespace {

// Sent up to the path's end. The answer is an errno, or 0 with a descriptor.
struct OpenRequest {
  int flags;
  std::array<char, PATH_MAX> path;
};

int socket_to_broker = -1;
std::atomic_flag asking_broker;

// A descriptor, or a negated errno. It must not allocate, because malloc opens files.
int ReceiveOpenedFile() {
  int error = 0, fd = -1;
  iovec data{&error, sizeof(error)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(fd))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  if (TEMP_FAILURE_RETRY(recvmsg(socket_to_broker, &message, 0)) != sizeof(error)) return -EIO;
  if (error != 0) return -error;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || (message.msg_flags & MSG_CTRUNC) != 0) return -EMFILE;
  std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
  return fd;
}

int OpenThroughBroker(int folder, const char* path, int flags) {
  if (folder != AT_FDCWD && *path != '/') return -EACCES;
  OpenRequest request{flags};
  const size_t length = strnlen(path, request.path.size());
  if (length == request.path.size()) return -ENAMETOOLONG;
  std::memcpy(request.path.data(), path, length);
  const auto bytes = std::as_bytes(std::span(&request, 1)).first(sizeof(flags) + length);

  while (asking_broker.test_and_set()) asking_broker.wait(true);
  const int result = posix::Send(socket_to_broker, bytes, {}) < 0 ? -EIO : ReceiveOpenedFile();
  asking_broker.clear();
  asking_broker.notify_one();
  return result;
}

void OnTrappedOpen(int /*signal*/, siginfo_t* trap, void* context) {
  const int errno_before = errno;
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const bool at = trap->si_syscall == SYS_openat;
  registers[REG_RAX] =
      OpenThroughBroker(at ? static_cast<int>(registers[REG_RDI]) : AT_FDCWD,
                        reinterpret_cast<const char*>(registers[at ? REG_RSI : REG_RDI]),
                        static_cast<int>(registers[at ? REG_RDX : REG_RSI]));
  errno = errno_before;
}

}  // namespace

absl::Status TrapOpensToBroker(posix::UniqueFd socket) {
  socket_to_broker = socket.Release();
  struct sigaction action{};
  action.sa_sigaction = OnTrappedOpen;
  action.sa_flags = SA_SIGINFO;
  sigfillset(&action.sa_mask);
  if (sigaction(SIGSYS, &action, nullptr) != 0) return SystemError("handling SIGSYS");
  return FilterCallsAndTrapOpens();
}

void ServeTrappedOpens(const FileBroker& broker, const posix::UniqueFd& socket) {
  OpenRequest request{};
  while (true) {
    const ssize_t bytes = TEMP_FAILURE_RETRY(recv(socket.get(), &request, sizeof(request), 0));
    if (bytes < static_cast<ssize_t>(sizeof(request.flags))) return;
    const std::string path(request.path.data(),
                           strnlen(request.path.data(), bytes - sizeof(request.flags)));
    const posix::UniqueFd file = broker.Open(path, request.flags);
    const int error = file ? 0 : errno;
    if (posix::Send(socket.get(), std::as_bytes(std::span(&error, 1)), {&file, file ? 1U : 0U}) < 0)
      return;
  }
}

}  // namespace stfd
