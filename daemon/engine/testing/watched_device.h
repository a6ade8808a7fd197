#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "daemon/device/device.h"

namespace stfd::testing {

// What a test sets and sees of the watched back end.
struct Watch {
  std::atomic<bool> refuse_patches = false;
  std::atomic<bool> no_memory_for_graphs = false;
  std::atomic<bool> as_used_gpu = false;  // Devices pose as GPUs, whose new memory is not zero.
  std::atomic<bool> gate_open = false;
  std::atomic<bool> hold_prepared_calls = false;

  std::atomic<int> at_gate = 0;  // Kernels that have come to it.
  std::atomic<int> running_kernels = 0;
  std::atomic<int> freezing_calls = 0;
  std::atomic<int> freezing_calls_beside_kernels = 0;
  std::atomic<int> prepared_calls = 0;  // By Machine::PrepareCall.
  std::atomic<int> prepared_calls_beside_kernels = 0;
  std::span<const char> last_used_memory;  // That such a GPU has allocated.
};

Watch& TheWatch();

// The host back end, with kernels that are part of this program, so that a sanitizer sees them.
// Every module has the kernels `step(int64_t* x, int64_t a)`, which sets *x to 3 * *x + a, and
// `gated`, which first waits for the gate. Library calls can be prepared, but not run.
// Opening it resets the watch.
const Backend& WatchedBackend();

}  // namespace stfd::testing
