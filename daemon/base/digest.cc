#include "daemon/base/digest.h"

#include <array>
#include <charconv>

#include "absl/strings/str_cat.h"
#include "xxhash.h"

namespace stfd {

std::optional<Digest> Digest::FromHex(std::string_view hex) {
  constexpr size_t kHalf = 16;
  const auto parse = [](std::string_view half, uint64_t& value) {
    const char* end = half.data() + half.size();
    return std::from_chars(half.begin(), end, value, 16).ptr == end;
  };
  Digest digest;
  if (hex.size() != 2 * kHalf || !parse(hex.substr(0, kHalf), digest.high) ||
      !parse(hex.substr(kHalf), digest.low)) {
    return std::nullopt;
  }
  return digest;
}

Digest Digest::With(std::string_view bytes) const {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return With(Digest{hash.high64, hash.low64});
}

Digest Digest::With(const Digest& other) const {
  const std::array words = {high, low, other.high, other.low};
  const XXH128_hash_t hash = XXH3_128bits(words.data(), sizeof(words));
  return {hash.high64, hash.low64};
}

std::string Digest::Hex() const {
  return absl::StrCat(absl::Hex(high, absl::kZeroPad16), absl::Hex(low, absl::kZeroPad16));
}

uint64_t HashBytes(const void* data, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(data, size, seed);
}

}  // namespace stfd
