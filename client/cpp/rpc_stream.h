#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "client/cpp/http2_call.h"
#include "posix/unique_fd.h"
#include "stfd/v1/session.pb.h"

namespace stfd::detail {

// The session's gRPC stream. Thread-safe.
class RpcStream {
 public:
  // Both are called on the stream's own thread. `ended` comes last, once.
  struct Callbacks {
    std::function<void(v1::SessionResponse)> received;
    std::function<void(const std::string& why)> ended;
  };

  // The socket is connected. Close must come before the destructor.
  RpcStream(posix::UniqueFd socket, Callbacks callbacks);

  // Queues it. Does nothing once the stream has ended.
  void Send(const v1::SessionRequest& request);
  // Sends what is queued, half-closes, and waits until the daemon has ended the stream.
  void Close();

 private:
  void Serve();
  // Takes the whole messages from its front. False if one cannot be read.
  bool Deliver(std::string& inbox) const;
  // Has the thread send what the socket has no room for now.
  void HandOverIfBlocked();

  const Callbacks callbacks_;
  const posix::UniqueFd socket_;
  const posix::UniqueFd alarm_;
  std::mutex mutex_;
  Http2Call call_;
  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace stfd::detail
