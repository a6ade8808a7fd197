// Has CUB's radix sort agents order keys by a KeyOrder, which they take for their decomposer. So
// the sign and the direction are chosen at run time, for one exclusive or as a key is loaded.
#pragma once

#include <cub/block/radix_rank_sort_operations.cuh>

#include "daemon/ops/algorithms/kernels/common/sort_task.cuh"

namespace stfd::algorithms {

struct OrderedKey {
  Key bits;
};

struct OrderedKeyTraits {
  struct Conversion {
    static Key to_bit_ordered(KeyOrder order, Key key) { return order.Encode(key); }
    static Key from_bit_ordered(KeyOrder order, Key code) { return order.Decode(code); }
  };
  struct Extractor {
    int first_bit;
    uint32_t Digit(Key code) const { return KeyOrder::Digit(code, first_bit); }
  };

  using bit_ordered_type = Key;
  using bit_ordered_conversion_policy = Conversion;
  using bit_ordered_inversion_policy = void;
  template <class, class>
  using digit_extractor_t = Extractor;

  static Key min_raw_binary_key(KeyOrder order) { return order.Decode(0); }
  static Key max_raw_binary_key(KeyOrder order) { return order.Decode(KeyOrder::kAll); }
  template <class>
  static Extractor digit_extractor(int first_bit, int /*bits*/, KeyOrder) {
    return {first_bit};
  }
};

}  // namespace stfd::algorithms

template <>
struct cub::detail::radix::traits_t<stfd::algorithms::OrderedKey, false>
    : stfd::algorithms::OrderedKeyTraits {};
