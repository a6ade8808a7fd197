#include "daemon/base/heap_trimmer.h"

#include <malloc.h>

#include <chrono>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <stop_token>

namespace stfd {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

nanoseconds CpuTime() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

// Trimming locks the heap, so it waits until nobody is likely to need that.
void TrimAfterBursts(const std::stop_token& stop) {
  constexpr milliseconds kPeriod(500);
  constexpr milliseconds kQuiet(20);  // Of CPU time in a period.
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  bool was_busy = false;
  for (nanoseconds before = CpuTime();
       !never.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); });
       before = CpuTime()) {
    const bool busy = CpuTime() - before > kQuiet;
    if (was_busy && !busy) malloc_trim(0);
    was_busy = busy;
  }
}

}  // namespace

void UseOneHeap() { mallopt(M_ARENA_MAX, 1); }

HeapTrimmer::HeapTrimmer() : thread_(TrimAfterBursts) {}

}  // namespace stfd
