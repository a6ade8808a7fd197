#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/front/tickets.h"
#include "posix/unique_fd.h"

namespace stfd {

// The daemon's one socket. It accepts connections itself, because gRPC cannot say whose they are,
// and tells gRPC from descriptor requests by their first byte.
class Listener {
 public:
  using GrpcHandler = absl::FunctionRef<void(uid_t, posix::UniqueFd)>;

  // Replaces a socket that nobody listens on, and nothing else.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const std::string& path, mode_t mode);
  Listener(std::string path, posix::UniqueFd socket)
      : path_(std::move(path)), socket_(std::move(socket)) {}
  ~Listener();

  // Until `stop_fd` is readable.
  void Run(int stop_fd, Tickets& tickets, GrpcHandler serve_grpc);

 private:
  std::string path_;
  posix::UniqueFd socket_;
};

}  // namespace stfd
