#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stfd {

// Numbered as stfd.v1.DataType.
enum class DataType : uint8_t {
  kNone,
  kBool,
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

struct TypeInfo {
  std::string_view name;      // In messages.
  std::string_view spelling;  // In generated source.
  uint8_t bytes;
  bool floating;
  int64_t min;  // Of an integer type.
  uint64_t max;
};

const TypeInfo& InfoOf(DataType type);

// kNone if `number` names no type.
DataType DataTypeFrom(int number);

// Numbered as stfd.v1.AccessMode, and usable as bits. To hazards, a reduction is a write.
enum class Access : uint8_t { kNone, kRead, kWrite, kReadWrite };

constexpr bool Reads(Access access) {
  return access == Access::kRead || access == Access::kReadWrite;
}

constexpr bool Writes(Access access) { return access >= Access::kWrite; }
constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<uint8_t>(a) | static_cast<uint8_t>(b));
}

// Where bytes live, and who may address them.
enum class MemoryKind : uint8_t {
  kDevice,
  kHostOnly,
  kHostMapped,
  kTemporary,  // Nowhere until a Plan gives it room.
};

// Numbered as stfd.v1.Reduction.
enum class Reduction : uint8_t { kNone, kSum, kProduct, kMin, kMax, kAnd, kOr, kXor };

std::string_view NameOf(Reduction reduction);

// A device by its index, or the host.
using Place = uint8_t;
inline constexpr Place kMaxDevices = 16;
inline constexpr Place kHost = kMaxDevices;
inline constexpr Place kPlaces = kHost + 1;

// For messages: "device 1" or "the host".
std::string DescribePlace(Place place);

}  // namespace stfd
