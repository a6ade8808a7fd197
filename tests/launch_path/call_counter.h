// Counts the allocations, locks and system calls that a process's main thread makes from the
// program's own code. Link it in, or preload it. Under a sanitizer it counts nothing.
#pragma once

#include <atomic>
#include <cstdint>

namespace stfd::test {

// If it is set, each process keeps its counts in a file of this folder, named by its pid.
inline constexpr char kCountsFolderVariable[] = "STFD_CALL_COUNTS";

struct CallCounts {
  std::atomic<uint64_t> allocations;
  std::atomic<uint64_t> locks;
  std::atomic<uint64_t> system_calls;  // But for offering the core to others.
};

const CallCounts& OwnCallCounts();

}  // namespace stfd::test
