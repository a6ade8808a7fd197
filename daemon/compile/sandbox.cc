#include "daemon/compile/sandbox.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "daemon/base/errors.h"
#include "daemon/base/subprocess.h"
#include "daemon/compile/file_broker.h"
#include "daemon/compile/landlock.h"
#include "daemon/compile/notified_calls.h"
#include "daemon/compile/syscall_filter.h"
#include "daemon/compile/trapped_opens.h"
#include "posix/unique_fd.h"

namespace stfd {
namespace {

// Landlock would let source include an inherited pipe or memory file as /proc/self/fd/N.
absl::Status CloseInheritedDescriptors() {
  std::vector<int> descriptors;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    int fd = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &fd) && fd > STDERR_FILENO)
      descriptors.push_back(fd);
  }
  if (error) return Fail(ErrorKind::kUnavailable, "listing /proc/self/fd: ", error.message());
  for (const int fd : descriptors) close(fd);
  return absl::OkStatus();
}

[[noreturn]] void EndLike(pid_t child) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child) std::_Exit(EXIT_FAILURE);
  if (WIFSIGNALED(status)) {
    std::signal(WTERMSIG(status), SIG_DFL);
    std::raise(WTERMSIG(status));
  }
  std::_Exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

// Traps work on far older kernels than notifications, but their handler does not outlive an exec.
absl::Status ContinueBelowBroker(const Confinement& confinement) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("creating a socket pair");
  posix::UniqueFd to_child(ends[0]), to_broker(ends[1]);
  const pid_t child = fork();
  if (child < 0) return SystemError("starting a process");
  if (child == 0) {
    DieWithParent();
    to_child.Close();
    return confinement.runs_programs ? NotifyBrokerOfCalls(to_broker)
                                     : TrapOpensToBroker(std::move(to_broker));
  }
  to_broker.Close();
  const FileBroker broker(confinement);
  if (confinement.runs_programs) {
    RETURN_IF_ERROR(ServeNotifiedCalls(broker, to_child, child));
  } else {
    ServeTrappedOpens(broker, to_child);
  }
  to_child.Close();
  EndLike(child);
}

}  // namespace

absl::Status EnterSandbox(SandboxKind kind, const Confinement& confinement) {
  RETURN_IF_ERROR(CloseInheritedDescriptors());
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return SystemError("giving up privileges");
  if (kind == SandboxKind::kSeccomp) return ContinueBelowBroker(confinement);

  absl::Status landlock = RestrictWithLandlock(confinement);
  if (landlock.ok()) return FilterCallsBesideLandlock(confinement.runs_programs);
  if (kind == SandboxKind::kLandlock) return landlock;
  absl::Status seccomp = ContinueBelowBroker(confinement);
  if (seccomp.ok()) return seccomp;
  return Fail(ErrorKind::kUnavailable, landlock.message(), "; ", seccomp.message());
}

}  // namespace stfd
