#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/front/hub.h"

namespace stfd {

// Serves Prometheus's /metrics for as long as the result lives. A scrape asks no engine: it shows
// what they last reported.
absl::StatusOr<std::shared_ptr<void>> ServeMetrics(const std::string& address, Hub& hub);

}  // namespace stfd
