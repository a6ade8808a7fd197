#include "daemon/front/admin_service.h"

#include <string>

#include "daemon/base/errors.h"
#include "daemon/front/check_up.h"
#include "daemon/front/front_limits.h"
#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/impl/server_callback_handlers.h"

namespace stfd {

// gRPC keeps it until the call has ended.
template <typename Request>
struct AdminCall {
  ~AdminCall() {
    if (counted_in != nullptr) --*counted_in;
  }

  Request request;  // Empty if it is too large.
  uint64_t bytes = 0;
  mutable std::atomic<uint32_t>* counted_in = nullptr;
};

}  // namespace stfd

// A server has one limit for all its methods, and a session's is far too high for these.
template <typename Request>
class grpc::SerializationTraits<stfd::AdminCall<Request>> {
 public:
  static Status Deserialize(ByteBuffer* wire, stfd::AdminCall<Request>* call) {
    call->bytes = wire->Length();
    if (call->bytes <= stfd::limits::kAdminRequestBytes)
      return SerializationTraits<Request>::Deserialize(wire, &call->request);
    wire->Clear();
    return Status::OK;
  }
};

namespace stfd {

grpc::Status ToGrpc(const absl::Status& why) {
  if (why.ok()) return grpc::Status::OK;
  const ErrorKind kind = KindOf(why);
  return {kind == ErrorKind::kUnavailable        ? grpc::StatusCode::UNAVAILABLE
          : kind == ErrorKind::kEngineLost       ? grpc::StatusCode::ABORTED
          : kind == ErrorKind::kQuotaExceeded    ? grpc::StatusCode::RESOURCE_EXHAUSTED
          : kind == ErrorKind::kPermissionDenied ? grpc::StatusCode::PERMISSION_DENIED
          : kind == ErrorKind::kNotFound         ? grpc::StatusCode::NOT_FOUND
                                                 : grpc::StatusCode::INVALID_ARGUMENT,
          std::string(why.message())};
}

template <typename Request, typename Response, typename Answer>
void AdminService::Serve(std::string_view method, Answer answer) {
  const auto serve = [this, answer](grpc::CallbackServerContext* context,
                                    const AdminCall<Request>* call, Response* response) {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    call->counted_in = &unanswered_;
    absl::Status admitted =
        CheckLimit("unanswered admin calls of a user", ++unanswered_, limits::kAdminCallsInFlight);
    admitted.Update(CheckLimit("bytes in an admin call", call->bytes, limits::kAdminRequestBytes));
    if (admitted.ok()) admitted = throttle_.AdmitAdminCall();
    if (!admitted.ok()) {
      reactor->Finish({grpc::StatusCode::RESOURCE_EXHAUSTED, std::string(admitted.message())});
      return reactor;
    }
    workers_.Post([=] {
      absl::StatusOr<Response> result = answer(call->request);
      if (result.ok()) *response = std::move(*result);
      reactor->Finish(ToGrpc(result.status()));
    });
    return reactor;
  };
  // As the generated CallbackService does, but with another type of request.
  const auto* service = google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
      v1::AdminService::service_full_name());
  MarkMethodCallback(service->FindMethodByName(method)->index(),
                     new grpc::internal::CallbackUnaryHandler<AdminCall<Request>, Response>(serve));
}

template <typename Request, typename Response>
void AdminService::Serve(std::string_view method,
                         absl::StatusOr<Response> (CallerInquiries::*answer)(const Request&)
                             const) {
  Serve<Request, Response>(
      method, [this, answer](const Request& request) { return (inquiries_.*answer)(request); });
}

AdminService::AdminService(Hub& hub, Caller caller, Throttle& throttle)
    : inquiries_(hub, caller), throttle_(throttle) {
  Serve<v1::GetStatusRequest, v1::GetStatusResponse>(
      "GetStatus", [&hub, caller](const auto&) { return hub.Status(caller); });
  Serve<v1::GetCacheStatsRequest, v1::GetCacheStatsResponse>(
      "GetCacheStats", [&hub, caller](const auto&) { return hub.CacheStats(caller); });
  Serve<v1::GetQuotasRequest, v1::GetQuotasResponse>(
      "GetQuotas", [&hub, caller](const auto&) { return hub.Quotas(caller); });
  Serve<v1::CheckUpRequest, v1::CheckUpResponse>(
      "CheckUp", [&hub, caller](const auto&) { return stfd::CheckUp(hub, caller); });
  Serve<v1::ResizeCacheRequest, v1::ResizeCacheResponse>(
      "ResizeCache", [&hub, caller](const auto& asked) { return hub.ResizeCache(caller, asked); });
  Serve<v1::DrainRequest, v1::DrainResponse>(
      "Drain", [&hub, caller](const auto& asked) { return hub.Drain(caller, asked); });
  Serve("FlushCache", &CallerInquiries::Flush);
  Serve("ListCacheEntries", &CallerInquiries::List);
  Serve("PinCacheEntry", &CallerInquiries::Pin);
  Serve("DrawCacheEntry", &CallerInquiries::Draw);
  Serve("ExplainCache", &CallerInquiries::Explain);
  Serve("GetTrace", &CallerInquiries::Trace);
  Serve("CancelClient", &CallerInquiries::Cancel);
}

}  // namespace stfd
