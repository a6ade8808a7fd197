#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "stfd/error.h"
#include "stfd/future.h"
#include "stfd/v1/session.pb.h"

namespace stfd::detail {

// A request that has been sent.
struct Pending {
  // For one that went through the ring. Set before it is shared.
  std::optional<uint16_t> completion;
  uint64_t sequence = 0;

  // Written under the connection's lock before `done`, and not after.
  std::optional<Error> error;
  Report report;
  std::unique_ptr<v1::SessionResponse> response;
  std::atomic<bool> done = false;

  std::atomic<bool> observed = false;  // Its error has been thrown, or goes to a callback.
  bool abandoned = false;              // Its future is gone. Under the connection's lock.
};

}  // namespace stfd::detail
