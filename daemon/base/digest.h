#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace stfd {

// Names content within one trust domain. It rules out accidents, not forgery.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  static Digest Of(std::string_view bytes) { return Digest{}.With(bytes); }
  static std::optional<Digest> FromHex(std::string_view hex);

  // The digest of this content followed by more.
  Digest With(std::string_view bytes) const;
  Digest With(const Digest& other) const;

  std::string Hex() const;

  auto operator<=>(const Digest&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Digest& digest) {
    return H::combine(std::move(state), digest.low);
  }
};

uint64_t HashBytes(const void* data, size_t size, uint64_t seed = 0);

}  // namespace stfd
