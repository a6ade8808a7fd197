#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/handle.h"
#include "client/cpp/mapped_allocations.h"
#include "client/cpp/stream_mark.h"

namespace stfd::detail {

// What one client's memory resources have allocated. Each block is a buffer of its own, so the
// daemon checks its bounds and frees it only behind the launches that use it. Thread-safe.
class Heap {
 public:
  explicit Heap(std::shared_ptr<Connection> connection);
  // Waits for the streams that still use deallocated blocks.
  ~Heap();

  // See basic_resource for these four.
  void* Allocate(Accessibility accessibility, const std::string& device, size_t bytes,
                 size_t alignment);
  void Deallocate(void* pointer, std::optional<CUstream_st*> stream);
  AnyView ViewOf(const void* pointer, DataType type, const Extents& shape);
  void Trim();

 private:
  struct Block {
    std::unique_ptr<Handle> buffer;
    std::shared_ptr<std::byte> mapped;  // The buffer's first byte.
    size_t padding = 0;                 // Before the aligned bytes.
    size_t bytes = 0;
  };

  struct Deferred {
    Block block;
    cuda::StreamMark mark;
  };

  Block Create(Accessibility accessibility, const std::string& device, uint64_t size);
  void Free(Block block);
  void FreePassed();
  uint64_t EmptyBuffer();

  const std::shared_ptr<Connection> connection_;
  MappedAllocations mappings_;

  std::mutex empty_mutex_;
  std::optional<Handle> empty_;  // For views without elements, whose pointers mean nothing.

  std::mutex mutex_;  // Never held while waiting for the daemon or a stream.
  std::map<uintptr_t, Block> by_address_;
  std::map<CUstream_st*, std::deque<Deferred>> deferred_;  // Oldest first. None is empty.
  std::vector<Block> kept_;  // Deallocated behind work whose end cannot be known.
  std::vector<std::shared_ptr<Pending>> releases_;
};

}  // namespace stfd::detail
