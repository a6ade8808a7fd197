#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "daemon/device/device.h"
#include "daemon/stf/hazards.h"
#include "posix/mapping.h"

namespace stfd {

// What hazards are tracked on. Mappings that may hold the same bytes share one.
struct Origin {
  uint64_t identity = 0;  // Of its first byte. See View::identity.
  Backing backing;
};

// One mapping in the engine's address space. MemoryManager closes it when its last user is gone.
struct Allocation {
  posix::UniqueFd file;    // Of host memory that we own.
  posix::Mapping mapping;  // Of host memory.
  std::unique_ptr<Memory> memory;
  std::shared_ptr<Origin> origin;
  uint64_t serial = 0;
  uint64_t size = 0;
  Place home = 0;
  bool owned = false;
  bool for_arenas = false;
  uint32_t users = 0;
  std::vector<std::string> names;  // By which an import finds it.
};

struct SharedBuffer;

struct Buffer {
  Allocation* allocation = nullptr;  // Null if it is owned and empty.
  uint64_t offset = 0;
  uint64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  Place home = 0;
  bool borrowed = false;
  SharedBuffer* shared = nullptr;
  bool made = false;      // Of a shared one: this is its maker's id for it.
  bool exported = false;  // Its maker may map the whole device allocation that it lies in.

  uint64_t AddressOf(uint64_t byte) const { return allocation->memory->address() + offset + byte; }
  Footprint::Entry Touch(uint64_t byte, uint64_t bytes, bool written) const;
  // Of a buffer that the daemon owns. It lasts until the buffer is freed.
  void SetSealed(bool sealed) const;
  bool IsSealed() const;
};

// One client's buffers by id.
class BufferTable {
 public:
  explicit BufferTable(uint32_t epoch) : epoch_(epoch) {}

  void Add(uint64_t id, const Buffer& buffer) { buffers_.emplace(id, buffer); }
  void Replace(uint64_t id, const Buffer& buffer) { buffers_.at(id) = buffer; }
  bool Contains(uint64_t id) const { return buffers_.contains(id); }
  absl::StatusOr<Buffer> Find(uint64_t id) const;
  Buffer Take(uint64_t id);
  std::vector<Buffer> TakeAll();

  // Checks the view's bounds and alignment, and gives it an address.
  absl::StatusOr<View> Locate(const ViewSpec& spec) const;

  size_t size() const { return buffers_.size(); }
  // Changes whenever a buffer goes.
  uint64_t removals() const { return removals_; }

 private:
  uint32_t epoch_;
  absl::flat_hash_map<uint64_t, Buffer> buffers_;
  uint64_t removals_ = 0;
};

}  // namespace stfd
