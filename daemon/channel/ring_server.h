#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/ir/bindings.h"
#include "daemon/ir/report.h"
#include "posix/mapping.h"
#include "posix/unique_fd.h"
#include "stfd/v1/ring.h"

namespace stfd {

// The engine's end of one client's ring. The client may change any of the memory at any time.
class RingServer {
 public:
  // `for_client` receives the memory and the doorbell.
  static absl::StatusOr<std::unique_ptr<RingServer>> Create(
      std::vector<posix::UniqueFd>& for_client);
  RingServer(posix::Mapping mapping, posix::UniqueFd doorbell);

  // Never to be read, because the client shares its flags and could make that block.
  int doorbell() const { return doorbell_.get(); }

  // The header of a private copy of the next record, or null. An error means that the ring is
  // beyond use.
  absl::StatusOr<const ring::LaunchRecord*> Peek() {
    if (!peeked_ && !HasUnread()) return nullptr;
    return PeekSlow();
  }
  void Pop() { peeked_ = false; }

  // Decodes the rest of the record. `file` lasts until the next one is peeked at.
  absl::Status Decode(std::string_view& file, std::vector<Binding>& bindings,
                      std::vector<FencePoint>& fences) const;

  void Complete(uint16_t index, uint64_t sequence, const absl::Status& status,
                const Report& report);

  bool StreamReady(uint32_t pair, uint32_t value) const;
  void ReleaseStream(uint32_t pair, uint32_t value);

  // After this the client rings the doorbell. Peek once more before sleeping.
  void SetSleeping(bool sleeping) { memory_.control.engine_sleeping.store(sleeping ? 1 : 0); }

 private:
  bool HasUnread() const { return memory_.control.tail.load() != head_; }
  absl::StatusOr<const ring::LaunchRecord*> PeekSlow();
  void CopyOut(void* to, size_t bytes) const;

  posix::Mapping mapping_;
  posix::UniqueFd doorbell_;
  ring::Memory& memory_;
  uint64_t head_ = 0;  // Our own, because the client could change the shared one.
  bool peeked_ = false;
  ring::LaunchRecord header_{};
  std::vector<char> record_;
};

}  // namespace stfd
