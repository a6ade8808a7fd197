// Answers about the cache and about launches. They are made from copies, so a worker can make them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/cache/graph_cache.h"
#include "daemon/engine/audience.h"
#include "daemon/engine/graph_instance.h"
#include "daemon/engine/launch_log.h"

namespace stfd {

// The launch for which an entry was first built.
struct Sample {
  BoundGraph graph;
  uint64_t program = 0;
};

struct EntryCopy : GraphCache::EntryFacts {
  const std::string* device = nullptr;  // Its UUID.

  const Sample& first() const { return *static_cast<const Sample*>(sample.get()); }
  // Without the labels that the audience may not see.
  BoundGraph GraphFor(const Audience& audience) const;
};

v1::ListCacheEntriesResponse ListEntries(const v1::ListCacheEntriesRequest& request,
                                         std::span<const EntryCopy> entries,
                                         const Audience& audience);

// A call site as it was, and the one that Requesters point to.
struct SiteCopy : CallSite {
  const CallSite* original = nullptr;
};

v1::ExplainCacheResponse Explain(std::vector<SiteCopy> sites, uint32_t limit,
                                 std::span<const EntryCopy> entries, const Audience& audience);

v1::GetTraceResponse DescribeLaunches(std::span<const LaunchLog::Record> records,
                                      const Audience& audience);

}  // namespace stfd
