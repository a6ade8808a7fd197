#pragma once

#include <chrono>
#include <string>

#include "client/stfctl/clients.h"

namespace stfd::ctl {

struct TopSample {
  std::chrono::steady_clock::time_point time;
  v1::DeviceCacheStats totals;
  ClientViews clients;
};

// The rates between two samples, the busiest client first.
Value TopFrame(const TopSample& before, const TopSample& now);
std::string RenderTop(const Value& frame, size_t most_clients);

}  // namespace stfd::ctl
