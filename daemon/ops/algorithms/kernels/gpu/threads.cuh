// Where a thread is.
#pragma once

namespace stfd::algorithms {

inline constexpr uint32_t kAllLanes = ~0u;

inline int Lane() { return threadIdx.x % kWarpThreads; }
inline int Warp() { return threadIdx.x / kWarpThreads; }
inline uint32_t EarlierLanes() { return (1u << Lane()) - 1; }

inline Word GridThread() { return Word(blockIdx.x) * blockDim.x + threadIdx.x; }
inline Word GridThreads() { return Word(gridDim.x) * blockDim.x; }

}  // namespace stfd::algorithms
