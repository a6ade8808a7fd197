#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "daemon/front/caller.h"
#include "daemon/front/hub.h"
#include "posix/unique_fd.h"

namespace grpc {
class Alarm;
}

namespace stfd {

// Serves sessions, operators, health and reflection over gRPC. One thread uses it.
class UserServers {
 public:
  explicit UserServers(Hub& hub);
  // Cancels the calls that have not ended within a moment.
  ~UserServers();

  void Accept(uid_t uid, posix::UniqueFd connection);
  // Whether gRPC's threads have done what the last call of this gave them to do.
  bool HasRunSinceLastAsked();

 private:
  class Server;

  Hub& hub_;
  std::mutex mutex_;  // For changing these two, and for other threads.
  bool admits_clients_ = true;
  std::map<Caller, std::unique_ptr<Server>> servers_;
  const std::shared_ptr<std::atomic<bool>> echo_ = std::make_shared<std::atomic<bool>>(true);
  std::unique_ptr<grpc::Alarm> alarm_;
};

}  // namespace stfd
