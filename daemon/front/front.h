#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/front/options.h"

namespace stfd {

using Reload = absl::FunctionRef<absl::StatusOr<Reloaded>()>;

// Serves until SIGINT, or SIGTERM and a drain. SIGHUP calls `reload`. Call it before any thread is
// started.
absl::Status RunFront(const Options& options, Reload reload);

}  // namespace stfd
