#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/ir/bindings.h"
#include "daemon/ir/report.h"
#include "posix/futex.h"
#include "posix/mapping.h"
#include "posix/unique_fd.h"
#include "stfd/v1/ring.h"

namespace stfd {

// What follows the header of a launch's record.
struct RecordContents {
  // Keeps the memory of the lists, unless it is much.
  void Clear();

  std::string_view file;  // Points into the record.
  std::vector<Binding> bindings;
  std::vector<FencePoint> fences;
  uint64_t deadline_ns = 0;
};

// `header` is the checked copy of the record's first bytes. After an error `contents` has what came
// before it.
absl::Status DecodeRecord(const ring::LaunchRecord& header, std::string_view record,
                          RecordContents& contents);

// The engine's end of one client's ring. The client may change any of the memory at any time.
class RingServer {
 public:
  // `for_client` receives the memory and the doorbell.
  static absl::StatusOr<std::unique_ptr<RingServer>> Create(
      std::vector<posix::UniqueFd>& for_client);
  // One that Create has made, to be read from `head` on.
  static absl::StatusOr<std::unique_ptr<RingServer>> Open(std::span<const posix::UniqueFd> fds,
                                                          uint64_t head);
  RingServer(posix::Mapping mapping, posix::UniqueFd doorbell, uint64_t head);

  // Never to be read, because the client shares its flags and could make that block.
  int doorbell() const { return doorbell_.get(); }

  bool HasUnread() const { return memory_.control.tail.load() != head_; }

  // The header of a private copy of the next record, or null. An error means that the ring is
  // beyond use.
  absl::StatusOr<const ring::LaunchRecord*> Peek() {
    if (!peeked_ && !HasUnread()) return nullptr;
    return PeekSlow();
  }
  // All of that copy. It lasts until the next one is peeked at.
  std::string_view record() const { return {record_.data(), record_.size()}; }
  // What `head` is once that record, if there is one, has been popped.
  uint64_t next_head() const { return head_ + (peeked_ ? record_.size() : 0); }
  uint64_t head() const { return head_; }
  // Lets the client overwrite the record.
  void Pop() {
    head_ = next_head();
    peeked_ = false;
    memory_.control.head.store(head_, std::memory_order_release);
  }

  // Whether that launch has been completed. The client may have used the index again since.
  bool HasCompleted(uint16_t index, uint64_t sequence) const {
    return memory_.completions[index].sequence.load() >= sequence;
  }
  // `wake` gets the futex if a client sleeps on it.
  void Complete(uint16_t index, uint64_t sequence, const absl::Status& status, const Report& report,
                absl::FunctionRef<void(std::atomic<uint32_t>&)> wake = posix::FutexWakeAll);
  // Has the client look at its completions again, for an engine that died before it said so.
  void Announce();

  bool StreamReady(uint32_t pair, uint32_t value) const;
  void ReleaseStream(uint32_t pair, uint32_t value);

  // After this the client rings the doorbell. Peek once more before sleeping.
  void SetSleeping(bool sleeping) { memory_.control.engine_sleeping.store(sleeping ? 1 : 0); }

  // `cores` are those that the client should leave to the engine; -1 for none.
  void Advise(ring::Waiting waiting, const std::array<int, 2>& cores);

 private:
  absl::StatusOr<const ring::LaunchRecord*> PeekSlow();
  void CopyOut(void* to, size_t bytes) const;

  posix::Mapping mapping_;
  posix::UniqueFd doorbell_;
  ring::Memory& memory_;
  uint64_t head_;  // Our own, because the client could change the shared one.
  bool peeked_ = false;
  ring::LaunchRecord header_{};
  std::vector<char> record_;
};

}  // namespace stfd
