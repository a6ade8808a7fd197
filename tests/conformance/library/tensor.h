// Arrays of any element type, for references that need no templates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "stfd/stfd.h"

namespace stfd::test {

// Holds every value of every element type.
using Real = long double;
using Reals = std::vector<Real>;
static_assert(std::numeric_limits<Real>::digits >= 64);

inline constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
inline constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

using enum DataType;
inline constexpr DataType kFloatTypes[] = {kFloat16, kBfloat16, kFloat32, kFloat64};

std::string NameOf(DataType type);
inline bool IsFloat(DataType type) { return type >= kFloat16; }
// Infinite for floating-point types.
Real Lowest(DataType type);
Real Highest(DataType type);
// Of a floating-point type: the distance from 1 to the next number.
Real Epsilon(DataType type);

// Of an integer, in two's complement.
uint64_t BitsOf(Real integer);
// Keeps as many bits as the type has.
Real FromBits(uint64_t bits, DataType type);
// As a cast does: it rounds floating-point numbers, and wraps integers.
Real Convert(Real value, DataType type);

std::vector<std::byte> Encode(const Reals& values, DataType type);
Reals Decode(const std::vector<std::byte>& bytes, DataType type);

struct Tensor {
  DataType type = kInt32;
  Extents shape;
  Reals values;  // Row-major.
};
using Tensors = std::vector<Tensor>;

// Such as "int32[3, 4]".
std::string Describe(DataType type, const Extents& shape);

Tensor Filled(DataType type, const Extents& shape, Real value);
Tensor Vector(DataType type, Reals values);
inline Tensor Number(DataType type, Real value) { return Filled(type, {}, value); }
// For an output: with values that show if it is read, or not written.
inline Tensor Blank(DataType type, const Extents& shape) {
  return Filled(type, shape, IsFloat(type) ? kNan : 85);
}

// Of rank 0, as a literal.
Scalar ScalarOf(const Tensor& number);

}  // namespace stfd::test
