#include "daemon/device/cuda/host_tasks.h"

#include <atomic>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/device/host_algebra.h"
#include "daemon/device/profiler.h"
#include "daemon/device/shared_object.h"

namespace stfd::cuda {

void RunHostNode(const Node& node) {
  if (const auto* library = std::get_if<LibraryNode>(&node)) return CallOnThisThread(*library);
  CallOnThisThread(std::get<KernelNode>(node));
}

HostWorkers::~HostWorkers() {
  context_.MakeCurrent();
  for (void* page : pages_) Api().cuMemFreeHost(page);
}

absl::StatusOr<uint32_t*> HostWorkers::TakeWord() {
  constexpr size_t kWordsPerPage = 16 << 10;
  const std::scoped_lock lock(mutex_);
  if (free_words_.empty()) {
    context_.MakeCurrent();
    void* page = nullptr;
    RETURN_IF_ERROR(CU(cuMemHostAlloc, &page, kWordsPerPage * sizeof(uint32_t),
                       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    pages_.push_back(page);
    for (size_t i = 0; i < kWordsPerPage; ++i) {
      free_words_.push_back(static_cast<uint32_t*>(page) + i);
    }
  }
  uint32_t* word = free_words_.back();
  free_words_.pop_back();
  return word;
}

void HostWorkers::ReturnWord(uint32_t* word) {
  const std::scoped_lock lock(mutex_);
  free_words_.push_back(word);
}

absl::StatusOr<std::unique_ptr<HostTaskLine>> HostTaskLine::Create(HostWorkers& workers) {
  ASSIGN_OR_RETURN(uint32_t* const word, workers.TakeWord());
  return std::make_unique<HostTaskLine>(workers, word);
}

void HostTaskLine::Append(Task task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
}

void HostTaskLine::Withdraw() {
  const std::scoped_lock lock(mutex_);
  if (!tasks_.empty()) tasks_.pop_back();
}

void CUDA_CB HostTaskLine::StartNext(void* line) {
  HostTaskLine& self = *static_cast<HostTaskLine*>(line);
  std::unique_lock lock(self.mutex_);
  // A launch that failed may still have started some nodes, whose tasks are withdrawn.
  if (self.tasks_.empty()) return std::atomic_ref(*self.word_).store(kDone);
  Task task = std::move(self.tasks_.front());
  self.tasks_.pop_front();
  lock.unlock();

  std::atomic_ref(*self.word_).store(0);
  self.workers_.threads_.Post([task = std::move(task), word = self.word_] {
    const NodeScope scope(task.name);
    RunHostNode(task.node);
    std::atomic_ref(*word).store(kDone);
  });
}

}  // namespace stfd::cuda
