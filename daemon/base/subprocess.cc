#include "daemon/base/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "daemon/base/errors.h"

namespace stfd {
namespace {

bool HasExited(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

absl::StatusOr<Subprocess> Subprocess::Start(const Spec& spec) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // High copies, so that placing one descriptor cannot overwrite the source of another.
  constexpr int kAboveTargets = 16;
  std::vector<posix::UniqueFd> copies;
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [ours, theirs] : spec.fds) {
    copies.emplace_back(fcntl(ours, F_DUPFD_CLOEXEC, kAboveTargets));
    if (!copies.back()) return SystemError("duplicating a descriptor");
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), theirs);
  }

  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::vector<char*> argv;
  argv.reserve(spec.argv.size() + 1);
  for (const std::string& word : spec.argv) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  pid_t pid = 0;
  errno = posix_spawnp(&pid, spec.program.c_str(), &actions, &attributes, argv.data(), environ);
  if (errno != 0) return SystemError(absl::StrCat("starting ", spec.program));
  return Subprocess(pid);
}

int Subprocess::Stop(Duration grace, const std::stop_token& cut_short) {
  if (pid_ == 0) return 0;
  const Instant deadline = Clock::now() + grace;
  while (!HasExited(pid_) && Clock::now() < deadline && !cut_short.stop_requested()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // Not yet reaped, so the id is still ours.
  kill(-pid_, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return status;
}

std::string DescribeExit(int wait_status) {
  if (WIFEXITED(wait_status)) return absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
  return absl::StrCat("was killed by signal ", WTERMSIG(wait_status), " (",
                      strsignal(WTERMSIG(wait_status)), ")");
}

void DieWithParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace stfd
