#pragma once

#include <cstdint>
#include <string_view>

namespace stfd {

enum class Purity : uint8_t {
  kUnknown,  // It may depend on its thread or on time, or act on more than its arguments.
  kPure,
  kPureWithLoop,
};

// Short, so that it can stand in for any text of Purity::kUnknown.
inline constexpr std::string_view kImpureSource = "#";

// Judges a task's source by its words alone, and errs towards kUnknown.
Purity PurityOf(std::string_view source);

// Its loops, and its calls of functions such as `sin` that are slow to compile.
uint32_t CostlyCallsIn(std::string_view source);

}  // namespace stfd
