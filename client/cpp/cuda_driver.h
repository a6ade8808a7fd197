// What borrowing device memory and launching behind a stream need of CUDA.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "posix/unique_fd.h"
#include "stfd/client.h"

namespace stfd::detail::cuda {

// How another process can reach the allocation that a pointer lies in.
struct Exported {
  std::variant<IpcMemory, VmmMemory> memory;
  uint64_t offset = 0;
  posix::UniqueFd fd;  // Owns VmmMemory::fd.
};

Exported Export(void* pointer);

// Host memory that streams can read and write.
class PinnedWords {
 public:
  PinnedWords(std::span<std::byte> memory, CUstream_st* stream);
  PinnedWords(const PinnedWords&) = delete;
  PinnedWords& operator=(const PinnedWords&) = delete;
  ~PinnedWords();

  // Has the stream store `value` in one word, and then wait for the other to reach it.
  void StoreThenWait(CUstream_st* stream, const void* store, const void* wait,
                     uint32_t value) const;

 private:
  std::byte* host_;
  uint64_t device_ = 0;
};

// Unique among this process's streams. Throws if the stream is being captured.
uint64_t StreamId(CUstream_st* stream);

}  // namespace stfd::detail::cuda
