// What tasks take as arguments, and what launches bind.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "stfd/types.h"
#include "stfd/view.h"

namespace stfd {

// A number, or the bytes of a struct.
class Scalar {
 public:
  using Value = std::variant<double, int64_t, uint64_t, std::string>;

  // Implicit, so that numbers stand in lists of arguments and bindings. In source text a bare
  // `double` takes the widest floating type among the task's arrays, at least 32 bits, and a bare
  // `int` 64 bits. Other types, and all arguments of kernels, are passed as they are.
  template <Element T>
  Scalar(T number)
      : type_(type_of<T>()), bare_(std::is_same_v<T, double> || std::is_same_v<T, int>) {
    if constexpr (!std::is_arithmetic_v<T>) {
      value_ = static_cast<double>(static_cast<float>(number));
    } else if constexpr (std::is_floating_point_v<T>) {
      value_ = static_cast<double>(number);
    } else {
      value_ = static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(number);
    }
  }

  // Keeps its type in source text too.
  template <Element T>
  static Scalar exact(T number) {
    Scalar scalar(number);
    scalar.bare_ = false;
    return scalar;
  }

  // For a kernel that takes a struct by value.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  static Scalar bytes_of(const T& object) {
    return Scalar(std::string(reinterpret_cast<const char*>(&object), sizeof(T)));
  }

  const Value& value() const { return value_; }
  std::optional<DataType> type() const { return type_; }  // Empty for a struct.
  bool bare() const { return bare_; }

 private:
  explicit Scalar(std::string bytes) : value_(std::move(bytes)) {}

  Value value_;
  std::optional<DataType> type_;
  bool bare_ = false;
};

// Names a slot of one graph.
struct SlotId {
  uint64_t graph = 0;
  uint32_t index = 0;
};

// An integer that may depend on what a launch binds: for shapes, boxes, grids and arguments.
class Size {
 public:
  struct Expression;

  template <std::integral T>
  Size(T constant) : constant_(static_cast<int64_t>(constant)) {}
  explicit Size(std::shared_ptr<const Expression> expression)
      : expression_(std::move(expression)) {}

  // Tasks receive sizes as int64_t unless told otherwise. A value that does not fit is refused.
  template <std::integral T>
  Size as() const {
    return as(type_of<T>());
  }
  Size as(DataType type) const;

  int64_t constant() const { return constant_; }
  const Expression* expression() const { return expression_.get(); }  // Null for a constant.

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const Expression> expression_;
};

Size operator+(const Size& left, const Size& right);
Size operator-(const Size& left, const Size& right);
Size operator*(const Size& left, const Size& right);
Size floor_div(const Size& left, const Size& right);
Size ceil_div(const Size& left, const Size& right);
Size min(const Size& left, const Size& right);
Size max(const Size& left, const Size& right);

// An array that launches bind, from Graph::data, or a temporary, from Graph::temp.
struct Data {
  SlotId slot;

  Size extent(uint32_t axis) const;
  Size stride(uint32_t axis) const;  // In elements.
};

// A scalar that launches bind. From Graph::param.
struct Param {
  SlotId slot;
};

// Orders tasks without standing for memory. From Graph::token.
struct Token {
  SlotId slot;
};

// How values are combined. The last three are bitwise, for integers and bool.
enum class Reduction : uint8_t { kSum = 1, kProduct, kMin, kMax, kAnd, kOr, kXor };

// An array argument, and what the task does with it.
struct Use {
  enum class Mode : uint8_t { kRead = 1, kWrite, kReadWrite, kReduce };

  std::variant<AnyView, Data> array;
  Mode mode = Mode::kRead;
  bool any_strides = false;
  std::optional<Reduction> reduction = std::nullopt;
  bool accumulates = false;
  bool passes_value = false;

  // A kernel gets only an address, so its arrays must be contiguous, unless this says that it
  // applies the strides itself.
  Use strided() const { return {array, mode, true, reduction, accumulates, passes_value}; }
  // A reduction combines its result with what the array holds, instead of overwriting it.
  Use accumulate() const { return {array, mode, any_strides, reduction, true, passes_value}; }
  // A kernel gets the value of an array of rank 0 that it reads, instead of the address.
  Use by_value() const { return {array, mode, any_strides, reduction, accumulates, true}; }
};

// For TaskRef::uses.
struct TokenUse {
  Token token;
  Use::Mode mode = Use::Mode::kRead;
};

// A view, which becomes a slot that is bound to it, or a named slot.
struct Operand {
  Operand(const AnyView& view) : array(view) {}
  Operand(const Data& data) : array(data) {}

  std::variant<AnyView, Data> array;
};

inline Use read(const Operand& operand) { return {operand.array, Use::Mode::kRead}; }
// The task overwrites all of it.
inline Use write(const Operand& operand) { return {operand.array, Use::Mode::kWrite}; }
inline Use rw(const Operand& operand) { return {operand.array, Use::Mode::kReadWrite}; }
// Into an array of rank 0. In source text the name is a variable that starts at the reduction's
// identity at each element or point, and what is left in it is that one's contribution.
inline Use reduce(const Operand& operand, Reduction reduction) {
  return {operand.array, Use::Mode::kReduce, false, reduction};
}

// Tasks that only read a token do not wait for each other.
inline TokenUse read(const Token& token) { return {token, Use::Mode::kRead}; }
inline TokenUse write(const Token& token) { return {token, Use::Mode::kWrite}; }
inline TokenUse rw(const Token& token) { return {token, Use::Mode::kReadWrite}; }

// One argument of a task.
struct Argument {
  Argument(Use use) : value(use) {}
  Argument(Scalar scalar) : value(std::move(scalar)) {}
  template <Element T>
  Argument(T number) : value(Scalar(number)) {}
  Argument(Param param) : value(param) {}
  Argument(Size size) : value(std::move(size)) {}

  std::variant<Use, Scalar, Param, Size> value;
};

// An argument, and what source text calls it.
struct NamedArgument {
  std::string name;
  Argument argument;
};

// What a named slot of a called graph stands for.
struct CallArgument {
  using Value = std::variant<AnyView, Data, Scalar, Param, Size, Token>;

  template <typename T>
    requires(!Element<T> && std::constructible_from<Value, const T&>)
  CallArgument(std::string slot, const T& given) : name(std::move(slot)), value(given) {}
  template <Element T>
  CallArgument(std::string slot, T number) : name(std::move(slot)), value(Scalar(number)) {}

  std::string name;
  Value value;
};

// Gives a named slot its value. The name must outlive the call that takes the binding. A Param also
// takes a view of rank 0, and has the value which that holds when the launch starts.
struct Binding {
  Binding(std::string_view slot, const AnyView& view) : name(slot), value(view) {}
  Binding(std::string_view slot, Scalar scalar) : name(slot), value(std::move(scalar)) {}

  std::string_view name;
  std::variant<AnyView, Scalar> value;
};

}  // namespace stfd
