#pragma once

#include <string>

#include "stfd/v1/admin.pb.h"

namespace stfd {

// An operator's questions. Asking is not being a client, and starts no engine. `socket` is as in
// ClientOptions. They throw stfd::Error.
v1::GetStatusResponse get_status(const std::string& socket);
v1::GetCacheStatsResponse get_cache_stats(const std::string& socket);

}  // namespace stfd
