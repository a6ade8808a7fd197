#include "client/cpp/admin.h"

#include <chrono>

#include "client/cpp/dial.h"
#include "client/cpp/grpc_channel.h"
#include "stfd/error.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd {
namespace {

template <typename Request, typename Response>
Response Ask(const std::string& socket,
             grpc::Status (v1::AdminService::Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
             const Request& request = {}) {
  const std::string path = detail::SocketPath(socket);
  v1::AdminService::Stub stub(detail::Dial(path));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(20));
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  switch (status.error_code()) {
    case grpc::StatusCode::OK:
      return response;
    case grpc::StatusCode::PERMISSION_DENIED:
      throw Error(ErrorCode::kPermissionDenied, status.error_message());
    case grpc::StatusCode::INVALID_ARGUMENT:
      throw Error(ErrorCode::kInvalidArgument, status.error_message());
    case grpc::StatusCode::NOT_FOUND:
      throw Error(ErrorCode::kNotFound, status.error_message());
    case grpc::StatusCode::RESOURCE_EXHAUSTED:
      throw Error(ErrorCode::kLimitExceeded, status.error_message());
    case grpc::StatusCode::UNIMPLEMENTED:
      throw Error(ErrorCode::kUnsupported, "stfd at " + path + " is too old for that");
    default:
      throw Error(ErrorCode::kUnavailable,
                  "stfd at " + path + " did not answer: " + status.error_message());
  }
}

}  // namespace

v1::GetStatusResponse get_status(const std::string& socket) {
  return Ask(socket, &v1::AdminService::Stub::GetStatus);
}

v1::GetCacheStatsResponse get_cache_stats(const std::string& socket) {
  return Ask(socket, &v1::AdminService::Stub::GetCacheStats);
}

v1::GetQuotasResponse get_quotas(const std::string& socket) {
  return Ask(socket, &v1::AdminService::Stub::GetQuotas);
}

v1::FlushCacheResponse flush_cache(const std::string& socket,
                                   const v1::FlushCacheRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::FlushCache, request);
}

v1::ResizeCacheResponse resize_cache(const std::string& socket, uint64_t budget_bytes) {
  v1::ResizeCacheRequest request;
  request.set_budget_bytes(budget_bytes);
  return Ask(socket, &v1::AdminService::Stub::ResizeCache, request);
}

v1::DrainResponse drain(const std::string& socket, const v1::DrainRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::Drain, request);
}

v1::CheckUpResponse check_up(const std::string& socket) {
  return Ask(socket, &v1::AdminService::Stub::CheckUp);
}

v1::ListCacheEntriesResponse list_cache_entries(const std::string& socket,
                                                const v1::ListCacheEntriesRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::ListCacheEntries, request);
}

v1::ExplainCacheResponse explain_cache(const std::string& socket,
                                       const v1::ExplainCacheRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::ExplainCache, request);
}

v1::GetTraceResponse get_trace(const std::string& socket, const v1::GetTraceRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::GetTrace, request);
}

v1::PinCacheEntryResponse pin_cache_entry(const std::string& socket,
                                          const v1::PinCacheEntryRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::PinCacheEntry, request);
}

v1::CancelClientResponse cancel_client(const std::string& socket,
                                       const v1::CancelClientRequest& request) {
  return Ask(socket, &v1::AdminService::Stub::CancelClient, request);
}

v1::DrawCacheEntryResponse draw_cache_entry(const std::string& socket, const std::string& id) {
  v1::DrawCacheEntryRequest request;
  request.set_id(id);
  return Ask(socket, &v1::AdminService::Stub::DrawCacheEntry, request);
}

}  // namespace stfd
