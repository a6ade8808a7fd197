#include "daemon/front/ids.h"

#include <random>
#include <utility>

#include "daemon/base/digest.h"
#include "daemon/channel/wire.h"

namespace stfd {

Ids::Ids() {
  // Below the top bit, so that ids are positive in languages that have only signed integers.
  constexpr uint32_t kLargestEpoch = (1 << (63 - kSerialBits)) - 1;
  std::random_device entropy;
  epoch_ = std::uniform_int_distribution<uint32_t>(1, kLargestEpoch)(entropy);
  for (uint64_t& key : round_keys_) key = std::uniform_int_distribution<uint64_t>()(entropy);
}

// A Feistel network, which is a permutation whatever the hash gives.
uint64_t Ids::Next() {
  static_assert(kSerialBits % 2 == 0);
  constexpr int kHalfBits = kSerialBits / 2;
  constexpr uint64_t kHalfMask = (uint64_t{1} << kHalfBits) - 1;
  const uint64_t count = issued_++;
  uint64_t high = count >> kHalfBits & kHalfMask;
  uint64_t low = count & kHalfMask;
  for (const uint64_t key : round_keys_) {
    high ^= HashBytes(&low, sizeof(low), key) & kHalfMask;
    std::swap(high, low);
  }
  return MakeId(epoch_, high << kHalfBits | low);
}

}  // namespace stfd
