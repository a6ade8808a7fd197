#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "daemon/channel/messages.pb.h"

namespace stfd {

// Adds `more` to `total`, joining the rows of one device, one user, one client and of one user's
// call site.
void Accumulate(const v1::GetCacheStatsResponse& more, v1::GetCacheStatsResponse& total);

// Sets each row's `last_minute` to what it has gained since `earlier`.
void SetLastMinute(const v1::GetCacheStatsResponse& earlier, v1::GetCacheStatsResponse& stats);

// Removes the rows of all other users.
void KeepUsers(v1::GetCacheStatsResponse& stats, absl::FunctionRef<bool(uint32_t uid)> keep);
void KeepUsers(channel::Snapshot& snapshot, absl::FunctionRef<bool(uint32_t uid)> keep);

// Keeps the counts of an engine that has ended, in tables that stay bounded.
void Retire(v1::GetCacheStatsResponse last, v1::GetCacheStatsResponse& retired);

}  // namespace stfd
