#include "bench/kernels.h"

#include <cstdint>

#include "bench/formulas.h"

namespace stfd::bench {
namespace {

constexpr uint64_t kSpinNanoseconds = 10'000;

__device__ unsigned Element() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Not clock64(), whose rate moves with the card's load.
__device__ uint64_t Nanoseconds() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

}  // namespace

extern "C" __global__ void Chain(uint32_t* x, uint32_t salt) {
  x[Element()] = ChainStep(x[Element()], salt);
}

extern "C" __global__ void Spin(uint32_t* x, uint32_t salt) {
  const uint64_t start = Nanoseconds();
  x[Element()] = ChainStep(x[Element()], salt);
  while (Nanoseconds() - start < kSpinNanoseconds) {
  }
}

extern "C" __global__ void Stencil(uint32_t* x, const uint32_t* left, const uint32_t* centre,
                                   const uint32_t* right, uint32_t salt) {
  const unsigned at = Element();
  x[at] = StencilStep(left[at], centre[at], right[at], salt);
}

const void* AddressOf(KernelKind kind) {
  if (kind == KernelKind::kStencil) return reinterpret_cast<const void*>(&Stencil);
  return reinterpret_cast<const void*>(kind == KernelKind::kChain ? &Chain : &Spin);
}

}  // namespace stfd::bench
