// Options of the library tasks, which are methods of Graph. See docs/library.md.
//
// An Argument here is a number: a literal, a Param, a Size, or `read` of an array of rank 0.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "stfd/slots.h"

namespace stfd {

struct ArgOptions {
  std::optional<uint32_t> axis = std::nullopt;  // With none, all elements in row-major order.
  std::optional<Operand> value = std::nullopt;  // Receives the element that was found.
};

// A built-in operator, or C++ that combines `a` with `b`, which comes after it: an expression, or
// statements with a `return`. It must be associative.
struct ScanOperator {
  ScanOperator(Reduction reduction) : value(reduction) {}
  template <std::convertible_to<std::string_view> Text>
  ScanOperator(const Text& source) : value(std::string(std::string_view(source))) {}

  std::variant<Reduction, std::string> value;
};

struct ScanOptions {
  ScanOperator op = Reduction::kSum;
  bool inclusive = true;
  // Goes before the first value, and has the result's type. An exclusive scan by source needs it.
  std::optional<Argument> initial = std::nullopt;
};

struct ScanByKeyOptions {
  ScanOperator op = Reduction::kSum;
  bool inclusive = true;
  std::optional<Argument> initial = std::nullopt;  // Goes before each run.
  std::string equal = {};  // C++ that says whether key `a` equals the next, `b`. If empty, a == b.
};

struct SortOptions {
  bool descending = false;
};

struct SpmvOptions {
  Argument alpha = 1.0;
  std::optional<Argument> beta = std::nullopt;  // With none, y is only written.
};

enum class Activation : uint8_t { kNone, kRelu, kGelu };

struct MatmulOptions {
  Argument alpha = 1.0;
  std::optional<Argument> beta = std::nullopt;  // With none, the result is only written.
  std::optional<Operand> bias = std::nullopt;   // One element for each along the last axis.
  Activation activation = Activation::kNone;
};

enum class Triangle : uint8_t { kLower, kUpper };
enum class Side : uint8_t { kLeft, kRight };

struct SyrkOptions {
  Argument alpha = 1.0;
  Argument beta = 1.0;
  Triangle triangle = Triangle::kLower;  // Of c.
};

struct TrsmOptions {
  Argument alpha = 1.0;
  Triangle triangle = Triangle::kLower;  // Of a.
  Side side = Side::kLeft;               // Of x, on which a stands.
  bool unit_diagonal = false;
};

}  // namespace stfd
