// What tasks compute. Each step can be undone, so one task that is lost, repeated or run too early
// still shows in the result thousands of launches later.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define STFD_HOST_DEVICE __host__ __device__
#else
#define STFD_HOST_DEVICE
#endif

namespace stfd::bench {

STFD_HOST_DEVICE inline uint32_t ChainStep(uint32_t x, uint32_t salt) {
  return 1664525U * x + salt;
}

STFD_HOST_DEVICE inline uint32_t StencilStep(uint32_t left, uint32_t centre, uint32_t right,
                                             uint32_t salt) {
  return 2U * left + 1664525U * centre + 6U * right + salt;
}

// The same as source text, for the host back end, which runs no kernels.
inline constexpr char kChainSource[] = "x = 1664525U * x + salt;";
inline constexpr char kStencilSource[] = "x = 2U * left + 1664525U * centre + 6U * right + salt;";

}  // namespace stfd::bench
