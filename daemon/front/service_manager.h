// What systemd and the daemon tell each other: see sd_listen_fds(3) and sd_notify(3).
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/base/clock.h"
#include "posix/unique_fd.h"

namespace stfd {

// Without systemd, it has nothing and does nothing.
class ServiceManager {
 public:
  // Takes its variables out of the environment, so it comes before any thread or child.
  static absl::StatusOr<ServiceManager> FromEnvironment();

  // The listening socket that the daemon was started for.
  posix::UniqueFd TakeSocket() { return std::move(socket_); }
  // The daemon is restarted unless it says "WATCHDOG=1" so often.
  std::optional<Duration> watchdog_time() const { return watchdog_time_; }

  void Notify(std::string_view lines) const;

 private:
  posix::UniqueFd socket_;
  std::string notify_address_;
  std::optional<Duration> watchdog_time_;
};

}  // namespace stfd
