// The daemon's answers about its cache, as tables. Their layout may change; scripts use --json.
#pragma once

#include <string>

#include "stfd/v1/inspection.pb.h"

namespace stfd::ctl {

struct StatsView {
  std::string by;  // "device", "user", "client" or "site"; empty for all of them.
  bool last_minute = false;
};

std::string Report(const v1::GetCacheStatsResponse& stats, const StatsView& view = {});
std::string Report(const v1::ListCacheEntriesResponse& list);
std::string Report(const v1::CacheEntry& entry);
std::string Report(const v1::ExplainCacheResponse& explanation);
std::string Report(const v1::FlushCacheResponse& flushed);
std::string Report(const v1::ResizeCacheResponse& resized);

}  // namespace stfd::ctl
