#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stfd::bench {

// One task, as the peers hand it to CUDA.
struct KernelCall {
  const void* function = nullptr;
  unsigned blocks = 1;
  unsigned threads = 1;
  size_t array_count = 0;
  std::array<uint32_t*, 4> arrays{};
  uint32_t salt = 0;

  // They point into this object.
  std::array<void*, 5> Arguments() {
    std::array<void*, 5> arguments{};
    for (size_t i = 0; i < array_count; ++i) arguments[i] = static_cast<void*>(&arrays[i]);
    arguments[array_count] = &salt;
    return arguments;
  }
};

}  // namespace stfd::bench
