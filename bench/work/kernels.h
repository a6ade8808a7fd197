#pragma once

#include <cstdint>

namespace stfd::bench {

// In a block. Each works on one element.
inline constexpr unsigned kThreads = 32;

// In a block of kWork, whose warps all work on the same elements.
inline constexpr unsigned kWorkThreads = 1024;

enum class KernelKind : uint8_t {
  kChain,    // (x, salt)
  kSpin,     // The same, but it takes 10 us.
  kStencil,  // (x, left, centre, right, salt)
  kWork,     // Likewise, but it adds to x, and `salt` is how many steps each of its threads takes.
};

// For the CUDA runtime of this process.
const void* AddressOf(KernelKind kind);

// Step `index` of MapStep, as a kernel (const float4* x, float4* y) with a thread for each element.
const void* AddressOfMap(int index);

// For the daemon, which loads the same file as a fatbin.
constexpr const char* SymbolOf(KernelKind kind) {
  if (kind == KernelKind::kChain) return "Chain";
  if (kind == KernelKind::kWork) return "Work";
  return kind == KernelKind::kSpin ? "Spin" : "Stencil";
}

}  // namespace stfd::bench
