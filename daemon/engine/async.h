#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "daemon/base/recycled.h"

namespace stfd {

// A coroutine that runs on the engine's thread, from when it is awaited.
// It lets a request that waits for workers read from top to bottom.
template <typename T>
class [[nodiscard]] Async {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the language fixes these names.
  struct promise_type : Recycled {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Async get_return_object() {
      return Async(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void return_value(T value) { result.emplace(std::move(value)); }
    void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller;
    std::optional<T> result;
  };

  bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    handle_.promise().caller = caller;
    return handle_;
  }
  T await_resume() { return *std::move(handle_.promise().result); }
  // NOLINTEND(readability-identifier-naming)

  Async(Async&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Async() {
    if (handle_) handle_.destroy();
  }

 private:
  explicit Async(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// A coroutine that starts at once and that nobody awaits.
struct Detached {
  // NOLINTBEGIN(readability-identifier-naming)
  struct promise_type : Recycled {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
  // NOLINTEND(readability-identifier-naming)
};

// Awaiting it passes the suspended coroutine to `hand_over`, which sees that it is resumed.
template <typename HandOver>
struct Suspend : std::suspend_always {
  explicit Suspend(HandOver function) : hand_over(std::move(function)) {}
  // NOLINTNEXTLINE(readability-identifier-naming)
  void await_suspend(std::coroutine_handle<> self) { hand_over(self); }

  HandOver hand_over;
};

}  // namespace stfd
