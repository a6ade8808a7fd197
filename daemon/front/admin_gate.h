#pragma once

#include <atomic>
#include <cstdint>

#include "daemon/front/throttle.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd {

// Serves an AdminService, but for calls that are too large, too frequent or too many. Those end at
// once with RESOURCE_EXHAUSTED.
class AdminGate final : public v1::AdminService::Service {
 public:
  using Guarded = v1::AdminService::CallbackService;

  AdminGate(Guarded& service, Throttle& throttle);

 private:
  using Context = grpc::CallbackServerContext;
  using Reactor = grpc::ServerUnaryReactor;

  template <typename Base, typename Request, typename Response>
  void Guard(int index, Reactor* (Base::*method)(Context*, const Request*, Response*));

  Guarded& service_;
  Throttle& throttle_;
  std::atomic<uint32_t> unanswered_ = 0;
};

}  // namespace stfd
