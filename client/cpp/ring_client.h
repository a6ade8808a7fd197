#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "client/cpp/launch.h"
#include "client/cpp/pending.h"
#include "posix/mapping.h"
#include "posix/unique_fd.h"
#include "stfd/v1/ring.h"

namespace stfd::detail {

// The client's end of stfd/v1/ring.h.
class RingClient {
 public:
  RingClient(int memory, posix::UniqueFd doorbell);

  ring::Memory& memory() const { return *reinterpret_cast<ring::Memory*>(mapping_.data()); }

  // One thread at a time takes these three steps. Stage is false if the launch, or its outcome,
  // does not fit the ring.
  bool Stage(const Launch& launch);
  bool HasRoom() const;
  void Publish(const Launch& launch, uint64_t sequence, uint16_t completion);

  bool HasCompleted(const Pending& pending) const {
    const ring::Completion& completion = memory().completions[*pending.completion];
    __builtin_prefetch(&completion.arena_bytes);  // In the next line, which is written first.
    return completion.sequence.load(std::memory_order_acquire) == pending.sequence;
  }
  // Copies the outcome of one that has completed.
  void ReadOutcome(Pending& pending) const;

 private:
  void Append(const void* bytes, size_t size);
  void Append(uint32_t slot, const AnyView& view);
  void Append(uint32_t slot, const Scalar& scalar);
  void Append(ring::BindingKind kind, std::span<const FencePoint> points);

  posix::Mapping mapping_;
  posix::UniqueFd doorbell_;
  std::vector<std::byte> record_;
  uint16_t file_bytes_ = 0;
  uint64_t tail_ = 0;
  mutable uint64_t known_head_ = 0;  // Saves reading the engine's cache line at every launch.
};

}  // namespace stfd::detail
