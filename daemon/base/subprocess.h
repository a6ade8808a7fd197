#pragma once

#include <sys/types.h>

#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/base/clock.h"
#include "posix/unique_fd.h"

namespace stfd {

// A child in a process group of its own. The group is killed when this object goes.
class Subprocess {
 public:
  struct Spec {
    std::string program;  // Looked up on PATH if it has no slash.
    std::vector<std::string> argv;
    std::vector<std::pair<int, int>> fds;  // (ours, the number it has in the child)
  };

  static absl::StatusOr<Subprocess> Start(const Spec& spec);

  Subprocess(Subprocess&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ~Subprocess() { Stop(Duration::zero()); }

  pid_t pid() const { return pid_; }

  // Gives it `grace` to exit, kills it, and reaps it. Returns the status as waitpid(2) does.
  int Stop(Duration grace, const std::stop_token& cut_short = {});

 private:
  explicit Subprocess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

// Such as "exited with status 1" or "was killed by signal 9 (Killed)".
std::string DescribeExit(int wait_status);

// For a child: it is killed when the thread that started it ends.
void DieWithParent();

}  // namespace stfd
