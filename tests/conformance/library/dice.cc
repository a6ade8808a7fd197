#include "tests/conformance/library/dice.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stfd::test {

Tensor Dice::Integers(DataType type, const Extents& shape, int64_t low, int64_t high) {
  Tensor tensor = Filled(type, shape, 0);
  for (Real& value : tensor.values)
    value = type == kBool ? Between(0, 1) : Convert(Between(low, high), type);
  return tensor;
}

Tensor Dice::AnyValues(DataType type, const Extents& shape) {
  Tensor tensor = Filled(type, shape, 0);
  for (Real& value : tensor.values) {
    do {
      value = type == kBool ? Between(0, 1) : FromBits(random_(), type);
    } while (std::isnan(value));
  }
  return tensor;
}

Tensor Dice::Fractions(DataType type, const Extents& shape, Real bound) {
  Tensor tensor = Filled(type, shape, 0);
  for (Real& value : tensor.values) value = Convert(bound * (random_() * 0x1p-63L - 1), type);
  return tensor;
}

Tensor Dice::Choices(DataType type, const Extents& shape, const Reals& choices) {
  Tensor tensor = Filled(type, shape, 0);
  for (Real& value : tensor.values) value = Convert(choices[random_() % choices.size()], type);
  return tensor;
}

Tensor Dice::InputsOf(Reduction reduction, DataType type, DataType result, const Extents& shape) {
  const bool wraps = !IsFloat(result) && Lowest(result) == 0;
  const auto with_few = [&](Tensor tensor, const Tensor& few) {
    for (size_t i = 0; i < few.values.size() && !tensor.values.empty(); ++i)
      tensor.values[random_() % tensor.values.size()] = few.values[i];
    return tensor;
  };
  switch (reduction) {
    case Reduction::kSum:
      if (IsFloat(result)) return Integers(type, shape, Lowest(type) == 0 ? 0 : -8);
      return wraps || size_of(type) < size_of(result) || size_of(result) < 4
                 ? AnyValues(type, shape)
                 : Integers(type, shape, -1000, 1000);
    case Reduction::kProduct:
      return wraps ? Choices(type, shape, {3, 5, 251})
                   : with_few(Choices(type, shape, {1, -1}), Vector(type, {2, 2, 3}));
    case Reduction::kAnd:
      return with_few(Filled(type, shape, -1), AnyValues(type, {2}));
    case Reduction::kOr:
      return with_few(Filled(type, shape, 0), AnyValues(type, {2}));
    default:
      return AnyValues(type, shape);
  }
}

Tensor Dice::Keys(DataType type, int64_t count, int64_t longest) {
  Reals keys;
  uint64_t bits = 0;
  const int64_t last_bit = type == kBool ? 0 : 8 * static_cast<int64_t>(size_of(type)) - 1;
  while (std::ssize(keys) < count) {
    bits ^= uint64_t{1} << Between(0, last_bit);
    const int64_t length = OneIn(8) ? Between(1, longest) : Between(1, 4);
    keys.resize(std::min(count, std::ssize(keys) + length), FromBits(bits, type));
  }
  return {type, {count}, std::move(keys)};
}

Tensor Dice::Offsets(DataType type, int64_t segments, int64_t count) {
  const int64_t third = count / 3;
  Tensor offsets = Integers(type, {segments + 1}, 0, count - third);
  std::ranges::sort(offsets.values);
  for (int64_t i = 1; i < segments; ++i) {
    if (i > segments / 2) offsets.values[i] += third;
    if (i % 5 == 0) offsets.values[i] = offsets.values[i - 1];
  }
  offsets.values.front() = 0;
  offsets.values.back() = segments == 0 ? 0 : count;
  return offsets;
}

}  // namespace stfd::test
