#include "tests/conformance/library/tensor.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace stfd::test {
namespace {

bool IsSigned(DataType type) { return type >= kInt8 && type <= kInt64; }

// The bits of an element.
uint64_t Pack(Real value, DataType type) {
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  switch (type) {
    case kBool:
      return value != 0;
    case kFloat16:
      return Half(static_cast<float>(value)).bits | sign;
    case kBfloat16:
      return Bfloat16(static_cast<float>(value)).bits | sign;
    case kFloat32:
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    case kFloat64:
      return std::bit_cast<uint64_t>(static_cast<double>(value));
    default:
      return BitsOf(value);
  }
}

}  // namespace

std::string NameOf(DataType type) {
  constexpr const char* kNames[] = {"",      "bool",  "int8",   "int16",  "int32",
                                    "int64", "uint8", "uint16", "uint32", "uint64",
                                    "fp16",  "bf16",  "fp32",   "fp64"};
  return kNames[static_cast<int>(type)];
}

Real Lowest(DataType type) {
  if (IsFloat(type)) return -kInfinity;
  return IsSigned(type) ? -Highest(type) - 1 : 0;
}

Real Highest(DataType type) {
  if (IsFloat(type)) return kInfinity;
  if (type == kBool) return 1;
  return ~uint64_t{0} >> (64 - 8 * size_of(type) + IsSigned(type));
}

Real Epsilon(DataType type) {
  if (type == kFloat16) return 0x1p-10;
  if (type == kBfloat16) return 0x1p-7;
  return type == kFloat32 ? 0x1p-23 : 0x1p-52;
}

uint64_t BitsOf(Real integer) {
  return integer < 0 ? static_cast<uint64_t>(static_cast<int64_t>(integer))
                     : static_cast<uint64_t>(integer);
}

Real FromBits(uint64_t bits, DataType type) {
  const auto narrow = static_cast<uint16_t>(bits);
  switch (type) {
    case kBool:  // A whole byte, so that one above 1 shows.
    case kUint8:
      return static_cast<uint8_t>(bits);
    case kUint16:
      return narrow;
    case kUint32:
      return static_cast<uint32_t>(bits);
    case kUint64:
      return bits;
    case kInt8:
      return static_cast<int8_t>(bits);
    case kInt16:
      return static_cast<int16_t>(bits);
    case kInt32:
      return static_cast<int32_t>(bits);
    case kInt64:
      return static_cast<int64_t>(bits);
    case kFloat16:
      return std::copysign(static_cast<float>(std::bit_cast<Half>(narrow)),
                           narrow >> 15 != 0 ? -1.0F : 1.0F);
    case kBfloat16:
      return std::bit_cast<float>(uint32_t{narrow} << 16);
    case kFloat32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case kFloat64:
      break;
  }
  return std::bit_cast<double>(bits);
}

Real Convert(Real value, DataType type) { return FromBits(Pack(value, type), type); }

std::vector<std::byte> Encode(const Reals& values, DataType type) {
  const size_t item = size_of(type);
  std::vector<std::byte> bytes(values.size() * item);
  const Real* value = values.data();
  for (std::byte *to = bytes.data(), *end = to + bytes.size(); to != end; to += item) {
    const uint64_t bits = Pack(*value++, type);
    std::memcpy(to, &bits, item);
  }
  return bytes;
}

Reals Decode(const std::vector<std::byte>& bytes, DataType type) {
  const size_t item = size_of(type);
  Reals values(bytes.size() / item);
  Real* value = values.data();
  for (const std::byte *from = bytes.data(), *end = from + bytes.size(); from != end;
       from += item) {
    uint64_t bits = 0;
    std::memcpy(&bits, from, item);
    *value++ = FromBits(bits, type);
  }
  return values;
}

std::string Describe(DataType type, const Extents& shape) {
  std::string text = NameOf(type) + "[";
  for (size_t axis = 0; axis < shape.size(); ++axis)
    text += (axis == 0 ? "" : ", ") + std::to_string(shape[axis]);
  return text + "]";
}

Tensor Filled(DataType type, const Extents& shape, Real value) {
  return {type, shape, Reals(shape.count(), Convert(value, type))};
}

Tensor Vector(DataType type, Reals values) {
  for (Real& value : values) value = Convert(value, type);
  return {type, {std::ssize(values)}, std::move(values)};
}

Scalar ScalarOf(const Tensor& number) {
  const Real value = number.values.at(0);
  if (IsFloat(number.type)) return static_cast<double>(value);
  if (number.type == kBool) return value != 0;
  return IsSigned(number.type) ? Scalar(static_cast<int64_t>(value)) : Scalar(BitsOf(value));
}

}  // namespace stfd::test
