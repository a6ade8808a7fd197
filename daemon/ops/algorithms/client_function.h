// Turns a client's operator, equality or predicate into a function in the namespace stfd_task.
#pragma once

#include <string>
#include <string_view>

namespace stfd::algorithms {

// Whether the text is statements that return the result, and not an expression.
bool IsStatements(std::string_view text);

struct ClientFunction {
  std::string_view role;  // Names the function, and the text in the compiler's messages.
  std::string result;
  std::string parameters;
  std::string_view text;

  std::string Name() const;
  std::string Declaration() const;
  // It goes last in a source, so that nothing it leaves open or defines can change our code.
  std::string Definition() const;
};

}  // namespace stfd::algorithms
