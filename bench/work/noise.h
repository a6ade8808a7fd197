#pragma once

#include <cstdint>
#include <string_view>

namespace stfd::bench {

// Bits without a pattern, so that a sum which skips or repeats some elements comes out wrong.
constexpr uint32_t Noise(uint64_t index) {
  const uint64_t mixed = (index + 1) * 0x9e3779b97f4a7c15;
  return ((mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15) >> 32;
}

// From -1 up to 1.
constexpr double SignedNoise(uint64_t index) { return Noise(index) * 0x1p-31 - 1; }

// Source text for a parallel_for, which sets `noise` to Noise(i).
inline constexpr std::string_view kNoiseSource = R"(
const uint64_t mixed = uint64_t(i + 1) * 0x9e3779b97f4a7c15;
const uint32_t noise = ((mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15) >> 32;
)";

}  // namespace stfd::bench
