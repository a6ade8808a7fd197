#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <utility>

#include <deque>
#include <optional>
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/base/clock.h"
#include "daemon/front/connection_census.h"
#include "daemon/front/descriptor_budget.h"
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
  // One that systemd has made, and will remove.
  static absl::StatusOr<std::unique_ptr<Listener>> Inherit(posix::UniqueFd socket);
  Listener(std::string path, posix::UniqueFd socket, bool inherited)
      : path_(std::move(path)), socket_(std::move(socket)), inherited_(inherited) {}
  ~Listener();

  const std::string& path() const { return path_; }

  // Waits for connections, and passes on those that have spoken. True if `other_fd` is readable.
  bool Step(int other_fd, std::optional<Duration> timeout, Tickets& tickets,
            GrpcHandler serve_grpc);

 private:
  struct Silent {
    posix::UniqueFd connection;
    uid_t uid = 0;
  };

  void Route(Silent peer, Tickets& tickets, GrpcHandler serve_grpc);
  void Accept();

  std::string path_;
  posix::UniqueFd socket_;
  bool inherited_;
  ConnectionCensus census_{DescriptorBudget::OfThisProcess().connections};
  std::deque<Silent> silent_;
};

}  // namespace stfd
