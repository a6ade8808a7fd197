#include "daemon/engine/event_loop.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

#include "absl/log/check.h"

namespace stfd {

EventLoop::EventLoop()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  PCHECK(epoll_ && wake_);
  Watch(wake_.get());
}

void EventLoop::Return(std::coroutine_handle<> waiter) {
  {
    const std::scoped_lock lock(mutex_);
    returned_.push_back(waiter);
    has_returned_ = true;
  }
  Wake();
}

bool EventLoop::ResumeReturned() {
  if (!has_returned_) return false;
  std::vector<std::coroutine_handle<>> waiters;
  {
    const std::scoped_lock lock(mutex_);
    waiters.swap(returned_);
    has_returned_ = false;
  }
  away_ -= waiters.size();
  for (const std::coroutine_handle<> waiter : waiters) waiter.resume();
  return true;
}

void EventLoop::Wake() {
  if (sleeping_) eventfd_write(wake_.get(), 1);
}

void EventLoop::Watch(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET};
  PCHECK(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0);
}

void EventLoop::Unwatch(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void EventLoop::Sleep(std::optional<Duration> timeout, absl::FunctionRef<bool()> last_look) {
  // Edges from before now are stale, because the last look sees what they announced.
  std::array<epoll_event, 64> events{};
  epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  sleeping_ = true;
  if (!last_look()) {
    // epoll's own timeout counts in milliseconds.
    const int64_t nanoseconds = timeout.value_or(Duration::zero()).count();
    const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    pollfd readable{epoll_.get(), POLLIN};
    ppoll(&readable, 1, timeout ? &limit : nullptr, nullptr);
  }
  sleeping_ = false;
}

}  // namespace stfd
