#pragma once

#include <cstdint>

namespace stfd::bench {

// In a block. Each works on one element.
inline constexpr unsigned kThreads = 32;

enum class KernelKind : uint8_t {
  kChain,    // (x, salt)
  kSpin,     // The same, but it takes 10 us.
  kStencil,  // (x, left, centre, right, salt)
};

// For the CUDA runtime of this process.
const void* AddressOf(KernelKind kind);

// For the daemon, which loads the same file as a fatbin.
constexpr const char* SymbolOf(KernelKind kind) {
  if (kind == KernelKind::kChain) return "Chain";
  return kind == KernelKind::kSpin ? "Spin" : "Stencil";
}

}  // namespace stfd::bench
