#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "daemon/device/device.h"
#include "daemon/engine/async.h"
#include "daemon/engine/buffers.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/maintenance.h"
#include "daemon/engine/range_pool.h"
#include "stfd/v1/admin.pb.h"

namespace stfd {

// What the manager keeps for one client, or for the arenas. Small buffers share slabs, but never
// with another client.
struct ClientMemory {
  struct Slabs {
    struct Slab {
      Allocation* allocation;
      uint32_t buffers = 0;
    };
    std::map<uint64_t, Slab> by_address;
    RangePool free;
  };

  // Exported buffers have slabs of their own, so that mapping one gives away no other kind.
  Slabs& SlabsFor(const Buffer& buffer) { return slabs[{buffer.home, buffer.exported}]; }

  std::map<std::pair<Place, bool>, Slabs> slabs;
  bool for_arenas = false;
  // By size and key; see VmmMemory.allocation_key.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::weak_ptr<Origin>> vmm_origins;
};

// Allocates, imports and closes the memory behind buffers. Arguments outlive the coroutines.
class MemoryManager {
 public:
  MemoryManager(Machine& machine, EventLoop& loop, Maintenance& maintenance);

  // The buffer that the request asks for, without memory.
  absl::StatusOr<Buffer> Check(const v1::CreateBuffer& request) const;
  // It may hold what was freed to `client` earlier, and nothing else. `size` is not 0.
  Async<absl::StatusOr<Buffer>> Allocate(ClientMemory& client, uint64_t size, Place home,
                                         bool exported = false);
  Async<absl::StatusOr<Buffer>> Create(ClientMemory& client, const v1::CreateBuffer& request);
  Async<absl::StatusOr<Buffer>> Borrow(ClientMemory& client, const v1::BorrowBuffer& request,
                                       posix::UniqueFd fd);

  // No command uses the buffer any more. For a borrowed one, ends when the memory has been closed
  // or is known to have other users. The result is always OK.
  Async<absl::Status> Free(ClientMemory& client, Buffer buffer);

  // Lets an owned buffer outlive its client's slabs. It is then freed by FreeRetained, with the
  // memory of that client if that is still there.
  void Retain(const Buffer& buffer);
  Async<absl::Status> FreeRetained(ClientMemory* maker, Buffer buffer);
  // Freeing a buffer keeps one empty slab in each place, for the next.
  void DropEmptySlabs(ClientMemory& client);
  // After all of the client's buffers have been freed.
  void DropSlabs(ClientMemory& client);

  void Describe(v1::EngineStatus& status) const;

 private:
  using Opened = absl::StatusOr<Allocation*>;  // With one user.

  Async<Opened> Open(uint64_t size, Place home, bool for_arenas);
  Async<absl::StatusOr<Buffer>> Carve(ClientMemory& client, Buffer buffer);
  Async<Opened> ImportIpc(const v1::CudaIpcMemory& ipc);
  Async<Opened> ImportVmm(ClientMemory& client, const v1::VmmMemory& vmm, int fd);
  Async<Opened> ImportMemfd(int fd);
  Async<absl::Status> MapHost(Allocation& allocation, int fd, uint64_t size);

  // Registers a new mapping, unless one with its last name has appeared meanwhile.
  Allocation* Adopt(std::unique_ptr<Allocation> allocation);
  Allocation* Share(const std::string& name);
  Async<absl::Status> Unshare(Allocation* allocation, Maintenance::Urgency urgency);
  Detached UnshareLater(Allocation* allocation);

  Machine& machine_;
  EventLoop& loop_;
  Maintenance& maintenance_;
  const uint64_t max_pinned_bytes_;

  absl::flat_hash_map<const Allocation*, std::unique_ptr<Allocation>> allocations_;
  absl::flat_hash_map<std::string, Allocation*> by_name_;
  uint64_t serial_ = 0;
  uint64_t pinned_bytes_ = 0;
};

}  // namespace stfd
