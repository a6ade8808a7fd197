#include "stfd/types.h"

#include <array>
#include <bit>
#include <cmath>

namespace stfd {

size_t size_of(DataType type) {
  constexpr std::array<size_t, 14> kSizes = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes.at(static_cast<size_t>(type));
}

Half::Half(float value) : bits(std::bit_cast<uint16_t>(static_cast<_Float16>(value))) {}

Half::operator float() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

Bfloat16::Bfloat16(float value) {
  const auto word = std::bit_cast<uint32_t>(value);
  bits = std::isnan(value) ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;  // Ties to even.
}

Bfloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace stfd
