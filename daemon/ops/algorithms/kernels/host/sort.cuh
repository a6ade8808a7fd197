// A radix sort on the host, from the least significant digit.
#pragma once

#include "daemon/ops/algorithms/kernels/common/sort_task.cuh"

namespace stfd::algorithms {

STFD_ENTRY(stfd_pass0, Arguments) {
  const SortTask task(p, 0);
  for (int digit = 0; digit < kDigits; ++digit) {
    const Pairs from = task.Before(digit), to = task.After(digit);
    const auto digit_of = [&](Word i) {
      return KeyOrder::Digit(task.order.Encode(from.keys[i]), digit * kDigitBits);
    };
    Word next[kDigitValues + 1] = {};
    for (Word i = 0; i < task.count; ++i) ++next[digit_of(i) + 1];
    for (int i = 1; i < kDigitValues; ++i) next[i] += next[i - 1];
    for (Word i = 0; i < task.count; ++i) {
      const Word place = next[digit_of(i)]++;
      to.keys[place] = from.keys[i];
      if (kWithValues) to.values[place] = from.values[i];
    }
  }
}

}  // namespace stfd::algorithms
