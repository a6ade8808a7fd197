#pragma once

#include <cstdint>
#include <string_view>

namespace stfd {

enum class Purity : uint8_t {
  kUnknown,  // It may depend on its thread or on time, or act on more than its arguments.
  kPure,
  kPureWithLoop,
};

// Judges a task's source by its words alone, and errs towards kUnknown.
Purity PurityOf(std::string_view source);

}  // namespace stfd
