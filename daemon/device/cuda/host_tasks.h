// Nodes whose place is the host.
//
// The driver runs all host functions of a process on one thread, so a task there would hold up
// every other. Ours only clears a word of pinned memory and hands the task to a pool of threads.
// The stream then waits for that word, which the pool sets when the task has returned.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/base/worker_pool.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/ir/node.h"

namespace stfd::cuda {

// A kernel or a library call.
void RunHostNode(const Node& node);

// The threads and the words. Thread-safe.
class HostWorkers {
 public:
  explicit HostWorkers(Context context) : context_(context) {}
  ~HostWorkers();

 private:
  friend class HostTaskLine;

  absl::StatusOr<uint32_t*> TakeWord();
  void ReturnWord(uint32_t* word);

  const Context context_;
  std::mutex mutex_;
  std::vector<void*> pages_;  // Kept, because freeing pinned memory freezes the context.
  std::vector<uint32_t*> free_words_;
  // More than there are cores, so that long tasks do not hold up short ones.
  WorkerPool threads_{64};
};

// Tasks that never overlap: those of one stream, or the launches of one node of a graph.
class HostTaskLine {
 public:
  static constexpr uint32_t kDone = 1;

  struct Task {
    Node node;
    std::string name;  // Empty if no profiler listens.
  };

  static absl::StatusOr<std::unique_ptr<HostTaskLine>> Create(HostWorkers& workers);
  HostTaskLine(HostWorkers& workers, uint32_t* word) : workers_(workers), word_(word) {}
  // All that was appended must have finished.
  ~HostTaskLine() { workers_.ReturnWord(word_); }

  void Append(Task task);
  // Takes back the last one, for which the driver has refused the call of StartNext.
  void Withdraw();

  // The driver is to call this once for each task, and then to wait until word() is kDone.
  static void CUDA_CB StartNext(void* line);
  CUdeviceptr word() const { return reinterpret_cast<CUdeviceptr>(word_); }

 private:
  HostWorkers& workers_;
  uint32_t* const word_;
  std::mutex mutex_;
  std::deque<Task> tasks_;
};

}  // namespace stfd::cuda
