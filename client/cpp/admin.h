#pragma once

#include <cstdint>
#include <string>

#include "stfd/v1/inspection.pb.h"

namespace stfd {

// An operator's questions. Asking is not being a client, and starts no engine. `socket` is as in
// ClientOptions. They throw stfd::Error.
v1::GetStatusResponse get_status(const std::string& socket);
v1::GetCacheStatsResponse get_cache_stats(const std::string& socket);
v1::GetQuotasResponse get_quotas(const std::string& socket);
v1::CheckUpResponse check_up(const std::string& socket);
v1::ListCacheEntriesResponse list_cache_entries(const std::string& socket,
                                                const v1::ListCacheEntriesRequest& request);
v1::ExplainCacheResponse explain_cache(const std::string& socket,
                                       const v1::ExplainCacheRequest& request);
v1::GetTraceResponse get_trace(const std::string& socket, const v1::GetTraceRequest& request);
v1::DrawCacheEntryResponse draw_cache_entry(const std::string& socket, const std::string& id);

// An operator's orders; the protocol says what each does. Other users get kPermissionDenied.
v1::FlushCacheResponse flush_cache(const std::string& socket,
                                   const v1::FlushCacheRequest& request = {});
v1::ResizeCacheResponse resize_cache(const std::string& socket, uint64_t budget_bytes);
v1::DrainResponse drain(const std::string& socket, const v1::DrainRequest& request = {});
v1::PinCacheEntryResponse pin_cache_entry(const std::string& socket,
                                          const v1::PinCacheEntryRequest& request);
v1::CancelClientResponse cancel_client(const std::string& socket,
                                       const v1::CancelClientRequest& request);

}  // namespace stfd
