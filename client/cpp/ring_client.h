#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "client/cpp/launch.h"
#include "client/cpp/numbering.h"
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

  int doorbell() const { return doorbell_.get(); }

  // Of its record. Empty if the launch, or its outcome, does not fit the ring.
  static std::optional<uint32_t> BytesFor(const Launch& launch);
  void Write(const Launch& launch, uint32_t bytes, Numbering::Reservation place,
             uint16_t completion) const;

  bool HasCompleted(uint16_t index, uint64_t sequence) const {
    const ring::Completion& completion = memory().completions[index];
    __builtin_prefetch(&completion.arena_bytes);  // In the next line, which is written first.
    return completion.sequence.load(std::memory_order_acquire) == sequence;
  }
  // Copies the outcome of one that has completed.
  void ReadOutcome(Pending& pending) const;

 private:
  posix::Mapping mapping_;
  posix::UniqueFd doorbell_;
};

}  // namespace stfd::detail
