// Merges partial results pairwise, so that rounding errors grow with the logarithm of their number.
#pragma once

namespace stfd::algorithms {

using Partial = Reducer::Partial;

constexpr Word kSerialRun = 64;

template <class At>
Partial Fold(Word begin, Word end, const At& at) {
  if (end - begin > kSerialRun) {
    const Word middle = begin + (end - begin) / 2;
    const Partial first = Fold(begin, middle, at);
    return Reducer::Merge(first, Fold(middle, end, at));
  }
  Partial total = Reducer::Start();
  for (Word i = begin; i < end; ++i) total = Reducer::Merge(total, at(i));
  return total;
}

}  // namespace stfd::algorithms
