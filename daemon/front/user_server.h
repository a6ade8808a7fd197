#pragma once

#include <memory>

#include "daemon/front/caller.h"
#include "daemon/front/hub.h"
#include "posix/unique_fd.h"

namespace stfd {

// The gRPC services for one caller's connections. A server each is the only way for a service to
// know its caller, because gRPC does not pass on a socket's credentials.
class UserServer {
 public:
  // Null if gRPC cannot start one.
  static std::unique_ptr<UserServer> Start(Hub& hub, Caller caller);
  virtual ~UserServer() = default;

  virtual void Accept(posix::UniqueFd connection) = 0;
};

}  // namespace stfd
