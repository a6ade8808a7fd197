// The values that a client gives to slots, as they arrive over either transport.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/ir/program.h"
#include "daemon/ir/view.h"

namespace stfd {

// A string holds raw bytes.
using Scalar = std::variant<double, int64_t, uint64_t, std::string>;

struct Binding {
  uint32_t slot = 0;
  std::variant<ViewSpec, Scalar> value;

  bool operator==(const Binding&) const = default;
};

struct FencePoint {
  uint64_t fence = 0;
  uint64_t value = 0;
  bool signal = false;  // Or else a wait.
};

// Converts `value` to the type of a scalar or size slot. `words` has room for `slot.bytes`, and is
// padded with zeros. Floating-point types round; the others refuse what they cannot hold.
absl::Status ConvertScalar(const Scalar& value, const Slot& slot, std::span<uint64_t> words);

// The value for a size slot.
absl::StatusOr<int64_t> ConvertSize(const Scalar& value);

constexpr uint32_t WordsFor(uint32_t bytes) { return (bytes + 7) / 8; }

}  // namespace stfd
