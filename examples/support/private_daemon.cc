#include "examples/support/private_daemon.h"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "posix/socket.h"

namespace stfd::support {

PrivateDaemon::PrivateDaemon(const std::vector<std::string>& flags, const Child::Options& options,
                             const std::string& program)
    : options_(options) {
  // Not in $TMPDIR, which may be too long for the path of a socket.
  std::string folder = "/tmp/stfd-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot create a folder in /tmp");
  folder_ = folder;
  using enum std::filesystem::perms;
  std::filesystem::permissions(folder_, owner_all | group_exec | others_exec);
  socket_ = folder_ / "stfd.sock";

  argv_ = {BuiltFile(program), "--socket", socket_, "--log-level", "warning"};
  if (std::ranges::count(flags, "--state-dir") == 0)
    argv_.insert(argv_.end(), {"--state-dir", folder_ / "state"});
  argv_.insert(argv_.end(), flags.begin(), flags.end());
  Start();
}

void PrivateDaemon::Start() {
  process_ = std::make_unique<Child>(argv_, options_);
  while (!posix::ConnectUnix(socket_)) {
    siginfo_t exit{};
    if (waitid(P_PID, pid(), &exit, WEXITED | WNOHANG | WNOWAIT) != 0 || exit.si_pid != 0) {
      std::filesystem::remove_all(folder_);
      throw std::runtime_error("the daemon did not start\n" + process_->ReadAll());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

PrivateDaemon::~PrivateDaemon() {
  Stop();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void PrivateDaemon::Restart() {
  Stop();
  Start();
}

int PrivateDaemon::Stop() {
  process_->Signal(SIGINT);
  return process_->Wait();
}

}  // namespace stfd::support
