#pragma once

#include <functional>
#include <memory>
#include <string>

#include "stfd/v1/session.pb.h"

namespace stfd::detail {

// The session's gRPC stream. Thread-safe.
class RpcStream {
 public:
  // Both are called on gRPC's threads. `ended` comes last, once.
  struct Callbacks {
    std::function<void(v1::SessionResponse)> received;
    std::function<void(const std::string& why)> ended;
  };

  static std::unique_ptr<RpcStream> Open(const std::string& socket, Callbacks callbacks);
  // Close comes first.
  virtual ~RpcStream() = default;

  // Queues it. Does nothing once the stream has ended.
  virtual void Send(std::shared_ptr<const v1::SessionRequest> request) = 0;
  // Sends what is queued, half-closes, and waits until the daemon has ended the stream.
  virtual void Close() = 0;
};

}  // namespace stfd::detail
