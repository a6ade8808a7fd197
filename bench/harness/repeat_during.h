#pragma once

#include <functional>
#include <future>
#include <stop_token>
#include <thread>
#include <utility>

namespace stfd::bench {

// Calls `step` on another thread, at least once, and then until `event` has returned. Throws what
// either throws.
template <typename Step>
void RepeatDuring(const std::function<void()>& event, Step step) {
  std::promise<void> started;
  std::packaged_task<void(std::stop_token)> loop([&](const std::stop_token& stop) {
    started.set_value();
    do {
      step();
    } while (!stop.stop_requested());
  });
  std::future<void> ended = loop.get_future();
  {
    const std::jthread thread(std::move(loop));
    started.get_future().wait();
    event();
  }
  ended.get();
}

}  // namespace stfd::bench
