#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace stfd::detail {

// Runs jobs one at a time, each as soon as it is ready. The first job starts the thread.
// Thread-safe.
class CallbackThread {
 public:
  using Condition = std::function<bool()>;

  struct Job {
    Condition ready;
    std::function<void()> run;
  };

  struct Hooks {
    // Returns, at the latest, once the condition holds. It must look again whenever a job may have
    // become ready, and after `wake`.
    std::function<void(const Condition&)> sleep;
    std::function<void()> wake;
    std::function<void(const std::exception_ptr&)> threw;
  };

  explicit CallbackThread(Hooks hooks) : hooks_(std::move(hooks)) {}

  // The thread keeps `owner`, and so this object, alive. Once it has finished, the job goes to
  // RunAlone.
  void Add(Job job, const std::shared_ptr<void>& owner);

  // On a thread of its own. Waits for that, since nobody else would, and rethrows.
  static void RunAlone(const std::function<void()>& run);

  // Waits for all jobs, also those that they add. From within a job it cannot, and the rest run
  // later.
  void Finish();

 private:
  void Run();
  // Waits if there is no job at all. False if there will be none.
  bool TakeAdded(std::list<Job>& jobs);
  bool HasAdded();

  const Hooks hooks_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Job> added_;
  std::thread thread_;
  bool running_ = false;
  bool finishing_ = false;
};

}  // namespace stfd::detail
