#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "daemon/base/worker_pool.h"
#include "daemon/front/inquiries.h"
#include "daemon/front/throttle.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd {

grpc::Status ToGrpc(const absl::Status& why);

// Answers one caller. A call that is too large, too frequent or one too many ends at once with
// RESOURCE_EXHAUSTED.
class AdminService final : public v1::AdminService::Service {
 public:
  AdminService(Hub& hub, Caller caller, Throttle& throttle);

 private:
  // `answer` runs on a worker, because gRPC's own threads must not block.
  template <typename Request, typename Response, typename Answer>
  void Serve(std::string_view method, Answer answer);
  template <typename Request, typename Response>
  void Serve(std::string_view method,
             absl::StatusOr<Response> (CallerInquiries::*answer)(const Request&) const);

  const CallerInquiries inquiries_;
  Throttle& throttle_;
  std::atomic<uint32_t> unanswered_ = 0;
  WorkerPool workers_{4};
};

}  // namespace stfd
