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

  // Written by one thread before `done`, and not after.
  std::optional<Error> error;
  Report report;
  std::unique_ptr<v1::SessionResponse> response;
  std::atomic<bool> done = false;

  std::atomic<bool> observed = false;   // Its error has been thrown, or goes to a callback.
  std::atomic<bool> half_gone = false;  // See UnobservedErrors::LetGo.
};

}  // namespace stfd::detail
