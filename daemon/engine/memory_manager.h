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

// What the manager keeps for one client. Small buffers share slabs, but never with another client.
struct ClientMemory {
  struct Slabs {
    struct Slab {
      Allocation* allocation;
      uint32_t buffers = 0;
    };
    std::map<uint64_t, Slab> by_address;
    RangePool free;
  };

  Slabs device;
  Slabs host;
  // By size and key; see VmmMemory.allocation_key.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::weak_ptr<Origin>> vmm_origins;
};

// Allocates, imports and closes the memory behind buffers. Arguments outlive the coroutines.
class MemoryManager {
 public:
  MemoryManager(Device& device, EventLoop& loop, Maintenance& maintenance);

  Async<absl::StatusOr<Buffer>> Create(ClientMemory& client, const v1::CreateBuffer& request);
  Async<absl::StatusOr<Buffer>> Borrow(ClientMemory& client, const v1::BorrowBuffer& request,
                                       posix::UniqueFd fd);

  // No command uses the buffer any more. For a borrowed one, ends when the memory has been closed
  // or is known to have other users. The result is always OK.
  Async<absl::Status> Free(ClientMemory& client, Buffer buffer);

  // After all of the client's buffers have been freed.
  void DropSlabs(ClientMemory& client);

  void Describe(v1::EngineStatus& status) const;

 private:
  using Opened = absl::StatusOr<Allocation*>;  // With one user.

  Async<Opened> Allocate(uint64_t size, bool on_host);
  Async<absl::StatusOr<Buffer>> Carve(ClientMemory::Slabs& slabs, uint64_t size, MemoryKind kind);
  Async<Opened> ImportIpc(const v1::CudaIpcMemory& ipc);
  Async<Opened> ImportVmm(ClientMemory& client, const v1::VmmMemory& vmm, int fd);
  Async<Opened> ImportMemfd(int fd);
  Async<absl::Status> MapHost(Allocation& allocation, int fd, uint64_t size);

  // Registers a new mapping, unless one with its last name has appeared meanwhile.
  Allocation* Adopt(std::unique_ptr<Allocation> allocation);
  Allocation* Share(const std::string& name);
  Async<absl::Status> Unshare(Allocation* allocation, Maintenance::Urgency urgency);
  Detached UnshareLater(Allocation* allocation);
  absl::Status CheckDevice(const std::string& uuid) const;

  Device& device_;
  EventLoop& loop_;
  Maintenance& maintenance_;
  const uint64_t max_pinned_bytes_;

  absl::flat_hash_map<const Allocation*, std::unique_ptr<Allocation>> allocations_;
  absl::flat_hash_map<std::string, Allocation*> by_name_;
  uint64_t serial_ = 0;
  uint64_t pinned_bytes_ = 0;
};

}  // namespace stfd
