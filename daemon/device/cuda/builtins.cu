// The back end's own kernels. They are embedded in the daemon as a fatbin.
#include "daemon/device/cuda/builtin_arguments.h"
#include "daemon/device/cuda/matrix_kernels.cuh"
#include "daemon/device/cuda/substitution.cuh"

namespace {

using stfd::cuda::LoopArguments;
using stfd::cuda::StridedCopyArguments;

__device__ uint64_t Load(const void* from, uint32_t bytes) {
  if (bytes == 4) return *static_cast<const uint32_t*>(from);
  if (bytes == 8) return *static_cast<const uint64_t*>(from);
  if (bytes == 2) return *static_cast<const uint16_t*>(from);
  return *static_cast<const uint8_t*>(from);
}

__device__ void Store(void* to, uint32_t bytes, uint64_t value) {
  if (bytes == 4) *static_cast<uint32_t*>(to) = value;
  if (bytes == 8) *static_cast<uint64_t*>(to) = value;
  if (bytes == 2) *static_cast<uint16_t*>(to) = value;
  if (bytes == 1) *static_cast<uint8_t*>(to) = value;
}

__device__ bool Holds(const LoopArguments& loop) {
  return loop.condition_bytes == 0 || Load(loop.condition, loop.condition_bytes) != 0;
}

// The cancel word and the tally lie across the bus, so most rounds touch neither.
__device__ bool GoesOn(const LoopArguments& loop, uint64_t rounds, bool holds) {
  if (holds && rounds < loop.max_rounds &&
      (rounds % LoopArguments::kRoundsPerCancelCheck != 1 ||
       *static_cast<const volatile uint64_t*>(loop.cancel) == 0)) {
    *loop.counter = rounds;
    return true;
  }
  *loop.counter = LoopArguments::kEnded;
  if (rounds != 0) *loop.rounds += rounds;
  if (holds && loop.condition_bytes != 0 && rounds == loop.max_rounds) *loop.reached_bound = 1;
  return false;
}

// In an unrolled body it starts early.
template <bool NextStartsEarly>
__device__ void EndRound(const LoopArguments& loop) {
  const uint64_t before = *static_cast<const volatile uint64_t*>(loop.counter);
#if __CUDA_ARCH__ >= 900
  if (NextStartsEarly) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (before != LoopArguments::kEnded && !GoesOn(loop, before + 1, Holds(loop))) {
    cudaGraphSetConditional(loop.handle, 0);
  }
}

template <typename Index>
__device__ void CopyElements(const StridedCopyArguments& copy) {
  const Index threads = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < copy.count; i += threads) {
    const char* from = copy.from;
    char* to = copy.to;
    Index rest = i;
#pragma unroll
    for (uint32_t a = 0; a < StridedCopyArguments::kMaxRank; ++a) {
      const StridedCopyArguments::Axis& axis = copy.axes[a];
      const bool last = a + 1 == copy.rank;
      const Index outer = last ? 0 : rest / static_cast<Index>(axis.extent);
      const Index index = rest - outer * static_cast<Index>(axis.extent);
      from += static_cast<int64_t>(index) * axis.from_stride;
      to += static_cast<int64_t>(index) * axis.to_stride;
      if (last) break;
      rest = outer;
    }
    Store(to, copy.element_bytes,
          copy.from == nullptr ? copy.value : Load(from, copy.element_bytes));
  }
}

}  // namespace

extern "C" __global__ void stfd_enter_loop(const LoopArguments loop) {
  cudaGraphSetConditional(loop.handle, GoesOn(loop, 0, Holds(loop)));
}

// The last kernel of a body must not let others start early. The device would begin the next round
// while this one is active, and fault with SKEDCHECK22_INVALIDATE_ACTIVE_QMD.
extern "C" __global__ void stfd_end_round(const LoopArguments loop) { EndRound<false>(loop); }

// For an unrolled body, in which another round follows.
extern "C" __global__ void stfd_end_inner_round(const LoopArguments loop) { EndRound<true>(loop); }

extern "C" __global__ void stfd_beacon(const stfd::cuda::BeaconArguments beacon) {
  const uint64_t count = ++*beacon.count;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");  // It may have started early.
#endif
  __threadfence_system();
  *static_cast<volatile uint64_t*>(beacon.word) = count;
}

// At most 2^31 threads. Dividing in 64 bits takes several times as long as in 32.
extern "C" __global__ void stfd_strided_copy(const StridedCopyArguments copy) {
  if (copy.count <= uint64_t{1} << 31) {
    CopyElements<uint32_t>(copy);
  } else {
    CopyElements<uint64_t>(copy);
  }
}
