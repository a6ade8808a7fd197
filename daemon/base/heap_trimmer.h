#pragma once

#include <thread>

namespace stfd {

// Before threads start. glibc would give each a heap of its own, and as long-lived blocks drift
// among those, more and more pages stay partly used.
void UseOneHeap();

// While it lives, freed heap memory goes back to the system whenever the process has gone quiet.
// glibc alone would keep the peak of a burst for ever.
class HeapTrimmer {
 public:
  HeapTrimmer();

 private:
  std::jthread thread_;
};

}  // namespace stfd
