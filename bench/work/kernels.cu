#include "bench/work/kernels.h"

#include <cstdint>

#include <array>
#include <utility>

#include "bench/work/formulas.h"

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

extern "C" __global__ void __launch_bounds__(kWorkThreads)
    Work(uint32_t* x, const uint32_t* left, const uint32_t* centre, const uint32_t* right,
         uint32_t steps) {
  __shared__ uint32_t sums[kThreads];
  const unsigned lane = threadIdx.x % kThreads;
  const unsigned at = blockIdx.x * kThreads + lane;
  if (threadIdx.x == lane) sums[lane] = x[at];
  uint32_t y = StencilStep(left[at], centre[at], right[at], threadIdx.x / kThreads);
  for (uint32_t step = 0; step < steps; ++step) {
    y = ChainStep(y, 1);
    asm volatile("" : "+r"(y));  // Or several steps would become one.
  }
  __syncthreads();
  atomicAdd(&sums[lane], y);
  __syncthreads();
  if (threadIdx.x == lane) x[at] = sums[lane];
}

namespace {

template <int Index>
__global__ void Map(const float4* x, float4* y) {
  const float4 four = x[Element()];
  y[Element()] = {MapStep(Index, four.x), MapStep(Index, four.y), MapStep(Index, four.z),
                  MapStep(Index, four.w)};
}

template <int... Indices>
const void* MapAmong(int index, std::integer_sequence<int, Indices...> /*all*/) {
  return std::array{reinterpret_cast<const void*>(&Map<Indices>)...}.at(index);
}

}  // namespace

const void* AddressOfMap(int index) {
  return MapAmong(index, std::make_integer_sequence<int, kMapSteps>());
}

const void* AddressOf(KernelKind kind) {
  if (kind == KernelKind::kWork) return reinterpret_cast<const void*>(&Work);
  if (kind == KernelKind::kStencil) return reinterpret_cast<const void*>(&Stencil);
  return reinterpret_cast<const void*>(kind == KernelKind::kChain ? &Chain : &Spin);
}

}  // namespace stfd::bench
