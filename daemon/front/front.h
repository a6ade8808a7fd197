#pragma once

#include "absl/status/status.h"
#include "daemon/front/options.h"

namespace stfd {

// Serves clients until SIGTERM or SIGINT. Call it before any thread is started.
absl::Status RunFront(const Options& options);

}  // namespace stfd
