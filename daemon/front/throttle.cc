#include "daemon/front/throttle.h"

#include "daemon/base/errors.h"
#include "spdlog/spdlog.h"

namespace stfd {

// A connection can only be closed without a word, so the other two limits are met first.
Throttle::Throttle(uid_t uid, uint32_t per_second)
    : uid_(uid),
      connections_{"new connections of a user in a second", 2 * per_second},
      sessions_{"new sessions of a user in a second", per_second},
      admin_calls_{"admin calls of a user in a second", per_second} {}

absl::Status Throttle::Admit(Rate& rate) {
  if (rate.limiter.Admit()) return absl::OkStatus();
  absl::Status refusal = LimitError(rate.what, rate.per_second + 1, rate.per_second);
  Warn(refusal.message());
  return refusal;
}

void Throttle::Warn(std::string_view text) {
  if (log_.Admit()) spdlog::warn("user {}: {}", uid_, text);
}

}  // namespace stfd
