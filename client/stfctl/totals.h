#pragma once

#include "stfd/v1/admin.pb.h"

namespace stfd::ctl {

// The sum over all devices. The other lists are bounded, so they may not add up to it.
v1::DeviceCacheStats Totals(const v1::GetCacheStatsResponse& stats);

}  // namespace stfd::ctl
