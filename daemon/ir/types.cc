#include "daemon/ir/types.h"

#include <array>
#include <limits>

namespace stfd {
namespace {

template <typename T>
constexpr TypeInfo Integer(std::string_view name, std::string_view spelling) {
  return {name,
          spelling,
          sizeof(T),
          false,
          std::numeric_limits<T>::min(),
          std::numeric_limits<T>::max()};
}

constexpr std::array kTypes = {
    TypeInfo{"no type", "void", 0},
    Integer<bool>("bool", "bool"),
    Integer<int8_t>("int8", "int8_t"),
    Integer<int16_t>("int16", "int16_t"),
    Integer<int32_t>("int32", "int32_t"),
    Integer<int64_t>("int64", "int64_t"),
    Integer<uint8_t>("uint8", "uint8_t"),
    Integer<uint16_t>("uint16", "uint16_t"),
    Integer<uint32_t>("uint32", "uint32_t"),
    Integer<uint64_t>("uint64", "uint64_t"),
    TypeInfo{"float16", "stfd::half", 2, true},
    TypeInfo{"bfloat16", "stfd::bfloat16", 2, true},
    TypeInfo{"float32", "float", 4, true},
    TypeInfo{"float64", "double", 8, true},
};

}  // namespace

const TypeInfo& InfoOf(DataType type) { return kTypes[static_cast<size_t>(type)]; }

std::string_view NameOf(Reduction reduction) {
  constexpr std::array kNames = {"none", "sum", "product", "min", "max", "and", "or", "xor"};
  return kNames[static_cast<size_t>(reduction)];
}

std::string DescribePlace(Place place) {
  return place == kHost ? "the host" : "device " + std::to_string(place);
}

DataType DataTypeFrom(int number) {
  return number > 0 && static_cast<size_t>(number) < kTypes.size() ? static_cast<DataType>(number)
                                                                   : DataType::kNone;
}

}  // namespace stfd
