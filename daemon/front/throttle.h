#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "daemon/base/rate_limiter.h"
#include "daemon/front/unanswered_requests.h"

namespace stfd {

// How often one user may do what costs the front much more than it costs the user. Thread-safe.
class Throttle {
 public:
  Throttle(uid_t uid, uint32_t per_second);

  absl::Status AdmitConnection() { return Admit(connections_); }
  absl::Status AdmitSession() { return Admit(sessions_); }
  absl::Status AdmitAdminCall() { return Admit(admin_calls_); }
  const UnansweredRequests::Total& unanswered_bytes() const { return unanswered_bytes_; }

  // Logs it, unless this user has caused too many lines lately.
  void Warn(std::string_view text);

 private:
  struct Rate {
    std::string_view what;
    uint32_t per_second = 0;
    RateLimiter limiter = RateLimiter::PerSecond(per_second);
  };

  absl::Status Admit(Rate& rate);

  const uid_t uid_;
  Rate connections_;
  Rate sessions_;
  Rate admin_calls_;
  const UnansweredRequests::Total unanswered_bytes_ = std::make_shared<std::atomic<uint64_t>>(0);
  RateLimiter log_ = RateLimiter::ForLog();
};

}  // namespace stfd
