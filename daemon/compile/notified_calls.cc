#include "daemon/compile/notified_calls.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>

#include "daemon/base/errors.h"
#include "daemon/compile/syscall_filter.h"
#include "posix/socket.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

// The kernel's interface, which is newer than the headers that we build with.
struct NotifiedCall {
  uint64_t id;
  uint32_t pid;
  uint32_t flags;
  seccomp_data data;
};
struct CallResult {
  uint64_t id;
  int64_t value;
  int32_t negated_errno;
  uint32_t flags;
};
struct AddedDescriptor {
  uint64_t id;
  uint32_t flags;
  uint32_t ours;
  uint32_t theirs;
  uint32_t their_flags;
};
constexpr unsigned long kReceiveCall = _IOWR('!', 0, NotifiedCall),
                        kSendResult = _IOWR('!', 1, CallResult),
                        kAddDescriptor = _IOW('!', 3, AddedDescriptor),
                        kSetListenerFlags = _IOW('!', 4, uint64_t);
constexpr uint64_t kWakeOnSameCpu = 1;
constexpr long kPidfdOpen = 434;

posix::UniqueFd OpenMemoryOf(pid_t pid) {
  return posix::UniqueFd(open(absl::StrCat("/proc/", pid, "/mem").c_str(), O_RDONLY | O_CLOEXEC));
}

// The path that an argument points to, as this process must spell it. Empty if it cannot be read.
fs::path PathArgument(const NotifiedCall& call, size_t argument, int folder = AT_FDCWD) {
  std::array<char, PATH_MAX> text{};
  const ssize_t bytes = pread(OpenMemoryOf(call.pid).get(), text.data(), text.size(),
                              static_cast<off_t>(call.data.args[argument]));
  if (bytes <= 0 || text[0] == '\0' || std::memchr(text.data(), '\0', bytes) == nullptr) return {};
  if (text[0] == '/') return text.data();
  return absl::StrCat("/proc/", call.pid,
                      folder == AT_FDCWD ? "/cwd" : absl::StrCat("/fd/", folder), "/", text.data());
}

// As the system call would return, with errno set.
int MakeCall(const FileBroker& broker, const posix::UniqueFd& listener, const NotifiedCall& call) {
  if (call.data.nr == SYS_unlink) return broker.Remove(PathArgument(call, 0)) ? 0 : -1;
  if (call.data.nr == SYS_rename)
    return broker.Rename(PathArgument(call, 0), PathArgument(call, 1)) ? 0 : -1;
  const bool at = call.data.nr == SYS_openat;
  const int flags = static_cast<int>(call.data.args[at ? 2 : 1]);
  const posix::UniqueFd file = broker.Open(
      at ? PathArgument(call, 1, static_cast<int>(call.data.args[0])) : PathArgument(call, 0),
      flags);
  if (!file) return -1;
  const AddedDescriptor added{.id = call.id,
                              .ours = static_cast<uint32_t>(file.get()),
                              .their_flags = static_cast<uint32_t>(flags & O_CLOEXEC)};
  return ioctl(listener.get(), kAddDescriptor, &added);
}

}  // namespace

absl::Status NotifyBrokerOfCalls(const posix::UniqueFd& socket) {
  ASSIGN_OR_RETURN(const posix::UniqueFd listener, FilterCallsAndNotify());
  std::byte token{};
  if (posix::Send(socket.get(), {&token, 1}, {&listener, 1}) != 1 ||
      TEMP_FAILURE_RETRY(read(socket.get(), &token, 1)) != 1) {
    std::_Exit(EXIT_FAILURE);
  }
  return absl::OkStatus();
}

absl::Status ServeNotifiedCalls(const FileBroker& broker, const posix::UniqueFd& socket,
                                pid_t child) {
  std::byte token{};
  const posix::Received received = posix::Receive(socket.get(), {&token, 1});
  if (received.fds.empty()) return absl::OkStatus();  // The child says why.
  const posix::UniqueFd& listener = received.fds.front();

  // No call is waiting, which only a kernel that knows the request can notice.
  const AddedDescriptor trial{.ours = static_cast<uint32_t>(socket.get())};
  if (ioctl(listener.get(), kAddDescriptor, &trial) < 0 && errno != ENOENT)
    return SystemError("passing descriptors through seccomp, which needs Linux 5.9");
  if (!OpenMemoryOf(child)) return SystemError("opening the compiler's memory, to read paths");
  const posix::UniqueFd exited(syscall(kPidfdOpen, child, 0));
  if (!exited) return SystemError("watching the compiler");
  ioctl(listener.get(), kSetListenerFlags, kWakeOnSameCpu);  // Faster, from Linux 6.6.
  if (posix::Send(socket.get(), {&token, 1}, {}) != 1) return SystemError("starting the compiler");

  while (true) {
    std::array<pollfd, 2> events{{{listener.get(), POLLIN}, {exited.get(), POLLIN}}};
    if (TEMP_FAILURE_RETRY(poll(events.data(), events.size(), -1)) < 0)
      return SystemError("waiting for the compiler");
    if (events[1].revents != 0 || (events[0].revents & POLLIN) == 0) return absl::OkStatus();
    NotifiedCall call{};
    // Both requests fail if a signal has ended the call meanwhile.
    if (ioctl(listener.get(), kReceiveCall, &call) != 0) continue;
    const int value = MakeCall(broker, listener, call);
    CallResult result = value < 0 ? CallResult{.id = call.id, .negated_errno = -errno}
                                  : CallResult{.id = call.id, .value = value};
    ioctl(listener.get(), kSendResult, &result);
  }
}

}  // namespace stfd
