#pragma once

#include "daemon/front/throttle.h"
#include "grpcpp/generic/callback_generic_service.h"

namespace stfd {

// gRPC's reflection, with each request counted and bounded as an admin call. The stock service
// would parse whatever a session may send, to fifty times its size.
class ReflectionService final : public grpc::CallbackGenericService {
 public:
  explicit ReflectionService(Throttle& throttle) : throttle_(throttle) {}

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

  Throttle& throttle_;
};

}  // namespace stfd
