#include "client/cpp/callback_thread.h"

#include <algorithm>
#include <future>
#include <utility>

namespace stfd::detail {

void CallbackThread::Add(Job job, const std::shared_ptr<void>& owner) {
  std::unique_lock lock(mutex_);
  if (!running_ && finishing_) {
    lock.unlock();
    return RunAlone([&] {
      while (!job.ready()) hooks_.sleep(job.ready);
      job.run();
    });
  }
  if (!running_) thread_ = std::thread([this, owner] { Run(); });
  running_ = true;
  added_.push_back(std::move(job));
  lock.unlock();
  changed_.notify_one();
  hooks_.wake();
}

void CallbackThread::RunAlone(const std::function<void()>& run) {
  std::async(std::launch::async, run).get();
}

void CallbackThread::Finish() {
  std::thread thread;
  {
    const std::scoped_lock lock(mutex_);
    finishing_ = true;
    thread.swap(thread_);
  }
  changed_.notify_one();
  if (!thread.joinable()) return;
  thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

void CallbackThread::Run() {
  const auto is_ready = [](const Job& job) { return job.ready(); };
  for (std::list<Job> jobs; TakeAdded(jobs);) {
    const auto ready = std::ranges::find_if(jobs, is_ready);
    if (ready == jobs.end()) {
      hooks_.sleep([&] { return HasAdded() || std::ranges::any_of(jobs, is_ready); });
      continue;
    }
    try {
      ready->run();
    } catch (...) {
      hooks_.threw(std::current_exception());
    }
    jobs.erase(ready);
  }
}

bool CallbackThread::TakeAdded(std::list<Job>& jobs) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !jobs.empty() || !added_.empty() || finishing_; });
  jobs.splice(jobs.end(), added_);
  running_ = !jobs.empty();
  return running_;
}

bool CallbackThread::HasAdded() {
  const std::scoped_lock lock(mutex_);
  return !added_.empty();
}

}  // namespace stfd::detail
