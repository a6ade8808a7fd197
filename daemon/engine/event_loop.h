#pragma once

#include <atomic>
#include <coroutine>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "daemon/base/clock.h"
#include "daemon/base/worker_pool.h"
#include "daemon/engine/async.h"
#include "posix/unique_fd.h"

namespace stfd {

// How the engine's thread hands work to others, hears back from them, and sleeps.
class EventLoop {
 public:
  EventLoop();

  // `co_await loop.OnWorker(job)` runs the job on another thread and then continues on this one.
  template <typename Job>
  auto OnWorker(Job job) {
    return Suspend([this, job = std::move(job)](std::coroutine_handle<> waiter) mutable {
      ++away_;
      workers_.Post([this, &job, waiter] {
        job();
        Return(waiter);
      });
    });
  }

  // Continues the coroutines whose jobs are done. False if there were none.
  bool ResumeReturned();
  bool HasJobsAway() const { return away_ > 0; }

  // From any thread: ends a Sleep.
  void Wake();

  // An edge on `fd` ends a Sleep.
  void Watch(int fd);
  void Unwatch(int fd);

  // `last_look` runs once any later Wake is sure to be noticed. If it returns true, no sleep.
  void Sleep(std::optional<Duration> timeout, absl::FunctionRef<bool()> last_look);

 private:
  void Return(std::coroutine_handle<> waiter);

  posix::UniqueFd epoll_;
  posix::UniqueFd wake_;
  std::atomic<bool> sleeping_ = false;
  std::atomic<bool> has_returned_ = false;
  std::mutex mutex_;
  std::vector<std::coroutine_handle<>> returned_;
  size_t away_ = 0;  // The engine thread's.
  // A launch whose loop the engine drives keeps one for as long as it runs.
  WorkerPool workers_{1024};
};

}  // namespace stfd
