#include "client/cpp/admin.h"

#include <chrono>

#include "client/cpp/dial.h"
#include "stfd/error.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd {
namespace {

template <typename Request, typename Response>
Response Ask(const std::string& socket,
             grpc::Status (v1::AdminService::Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*)) {
  const std::string path = detail::SocketPath(socket);
  v1::AdminService::Stub stub(detail::Dial(path));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(20));
  Response response;
  const grpc::Status status = (stub.*method)(&context, Request(), &response);
  if (!status.ok())
    throw Error(ErrorCode::kUnavailable,
                "stfd at " + path + " did not answer: " + status.error_message());
  return response;
}

}  // namespace

v1::GetStatusResponse get_status(const std::string& socket) {
  return Ask(socket, &v1::AdminService::Stub::GetStatus);
}

v1::GetCacheStatsResponse get_cache_stats(const std::string& socket) {
  return Ask(socket, &v1::AdminService::Stub::GetCacheStats);
}

}  // namespace stfd
