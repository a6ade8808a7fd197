// What tasks compute. Each step can be undone, so one task that is lost, repeated or run too early
// still shows in the result thousands of launches later.
#pragma once

#include <cmath>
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

// A chain of different maps over floats. Each rounds once, and none loses what its input was.
inline constexpr int kMapSteps = 64;
STFD_HOST_DEVICE inline float MapStep(int index, float x) {
  const float c = static_cast<float>(index + 1) / 128;
  switch (index % 4) {
    case 0:
      return fmaf(x, 0.75F, c);
    case 1:
      return fmaxf(x, x * c);
    case 2:
      return c - x;
    default:
      return x * (1 + c);
  }
}
// Its cases as source text, with `c` to be filled in.
inline constexpr const char* kMapSources[] = {"y = fmaf(x, 0.75f, {0:.7f}f);",
                                              "y = fmaxf(x, x * {0:.7f}f);", "y = {0:.7f}f - x;",
                                              "y = x * (1 + {0:.7f}f);"};

// The function x -> factor * x + addend.
struct Affine {
  uint32_t factor = 1;
  uint32_t addend = 0;

  uint32_t operator()(uint32_t x) const { return factor * x + addend; }
  Affine After(const Affine& first) const { return {factor * first.factor, (*this)(first.addend)}; }
};

// That many times ChainStep(x, 1).
inline Affine ChainSteps(uint64_t count) {
  Affine all;
  for (Affine power{ChainStep(1, 0), 1}; count > 0; count /= 2, power = power.After(power)) {
    if (count % 2 == 1) all = power.After(all);
  }
  return all;
}

// The same as source text, for the host back end, which runs no kernels.
inline constexpr char kChainSource[] = "x = 1664525U * x + salt;";
inline constexpr char kChainSourceByIndex[] = "x(i) = 1664525U * x(i) + salt;";
inline constexpr char kStencilSource[] = "x = 2U * left + 1664525U * centre + 6U * right + salt;";

}  // namespace stfd::bench
