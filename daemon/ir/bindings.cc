#include "daemon/ir/bindings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

// Holds every double and every 64-bit integer exactly, so that a value is rounded only once.
using Exact = long double;

Exact ToExact(const Scalar& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  return std::get<uint64_t>(value);
}

uint64_t FloatingBits(Exact value, DataType type) {
  switch (type) {
    case DataType::kFloat16:
      return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
    case DataType::kBfloat16:
      return std::bit_cast<uint16_t>(static_cast<__bf16>(value));
    case DataType::kFloat32:
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    default:
      return std::bit_cast<uint64_t>(static_cast<double>(value));
  }
}

}  // namespace

absl::Status ConvertScalar(const Scalar& value, const Slot& slot, std::span<uint64_t> words) {
  if (const auto* raw = std::get_if<std::string>(&value)) {
    if (raw->size() != slot.bytes) {
      return Invalid("it takes ", slot.bytes, " bytes, but was given ", raw->size());
    }
    if (slot.type == DataType::kBool && static_cast<uint8_t>(raw->front()) > 1) {
      return Invalid("a bool is 0 or 1");
    }
    std::ranges::fill(words, 0);
    std::memcpy(words.data(), raw->data(), raw->size());
    return absl::OkStatus();
  }
  if (slot.type == DataType::kNone) {
    return Invalid("it takes a struct of ", slot.bytes, " raw bytes, but was given a number");
  }
  const Exact number = ToExact(value);
  const TypeInfo& type = InfoOf(slot.type);
  if (type.floating) {
    words[0] = FloatingBits(number, slot.type);
    return absl::OkStatus();
  }
  if (number != std::trunc(number) || number < type.min || number > type.max) {
    return Invalid(static_cast<double>(number), " does not fit ", type.name);
  }
  const uint64_t bits = number < 0 ? static_cast<uint64_t>(static_cast<int64_t>(number))
                                   : static_cast<uint64_t>(number);
  words[0] = bits & (~uint64_t{0} >> (64 - 8 * type.bytes));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ConvertSize(const Scalar& value) {
  uint64_t word = 0;
  RETURN_IF_ERROR(ConvertScalar(value, Slot{.type = DataType::kInt64, .bytes = 8}, {&word, 1}));
  return static_cast<int64_t>(word);
}

}  // namespace stfd
