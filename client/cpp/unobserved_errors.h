#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string_view>

#include "client/cpp/pending.h"
#include "stfd/error.h"

namespace stfd::detail {

// Errors that no future will throw, kept for a later call. Thread-safe.
class UnobservedErrors {
 public:
  void Keep(std::string_view context, const Error& error);
  // Called once when its outcome is known, and once when its future is gone, in either order.
  void LetGo(Pending& pending);
  // The oldest, if there is one.
  void Throw();

 private:
  struct Entry {
    Error error;
    uint64_t later = 0;  // Errors after it, for which there was no room.
  };

  std::mutex mutex_;
  std::deque<Entry> entries_;
  std::atomic<bool> any_ = false;
};

}  // namespace stfd::detail
