#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace stfd {

// The enums of this library are numbered as those of the protocol.
enum class DataType : uint8_t {
  kBool = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

size_t size_of(DataType type);

// IEEE 754 binary16, for storage.
struct Half {
  Half() = default;
  explicit Half(float value);
  explicit operator float() const;
  bool operator==(const Half&) const = default;  // Compares bits.

  uint16_t bits = 0;
};

// The upper half of a float, for storage.
struct Bfloat16 {
  Bfloat16() = default;
  explicit Bfloat16(float value);
  explicit operator float() const;
  bool operator==(const Bfloat16&) const = default;  // Compares bits.

  uint16_t bits = 0;
};

template <typename T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || std::is_same_v<T, Half> ||
                  std::is_same_v<T, Bfloat16>;

template <Element T>
constexpr DataType type_of() {
  if (std::is_same_v<T, bool>) return DataType::kBool;
  if (std::is_same_v<T, Half>) return DataType::kFloat16;
  if (std::is_same_v<T, Bfloat16>) return DataType::kBfloat16;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::kFloat32 : DataType::kFloat64;
  const DataType smallest = std::is_signed_v<T> ? DataType::kInt8 : DataType::kUint8;
  return static_cast<DataType>(static_cast<int>(smallest) + (sizeof(T) == 8 ? 3 : sizeof(T) / 2));
}

// Who may address a buffer's bytes. Reading and writing through the client works for all.
enum class Accessibility : uint8_t {
  kHost = 1,    // Host memory that is copied to a device for the tasks that run there.
  kDevice = 2,  // Device memory.
  kBoth = 3,    // Host memory that tasks on the device address directly.
};

}  // namespace stfd
