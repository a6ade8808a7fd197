// Waiting on a word of memory that other processes share.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

namespace stfd::posix {

// Returns when woken, interrupted or timed out, or at once if `word` is not `expected`.
inline void FutexWait(std::atomic<uint32_t>& word, uint32_t expected,
                      std::chrono::nanoseconds timeout) {
  const timespec limit{timeout.count() / 1'000'000'000, timeout.count() % 1'000'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &limit);
}

inline void FutexWakeAll(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

// For the body of a polling loop.
inline void CpuRelax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace stfd::posix
