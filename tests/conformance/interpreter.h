// What a graph means: its tasks one after another, element by element. It shares no code with the
// daemon or the client.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace stfd::test::model {

// A matrix in one flat memory of words.
struct Window {
  int first = 0;
  std::array<int, 2> shape{};
  std::array<int, 2> strides{};

  int At(int row, int column) const { return first + row * strides[0] + column * strides[1]; }
  // The words that it covers, row by row.
  std::vector<int> Words() const;
};

enum class Operation : uint8_t {
  kUpdate,   // out = 31 * out + x + a
  kCombine,  // out = 7 * (x ^ a) + y
  kShift,    // out(i, j) += 3 * x(i - 1, last column - j) + a, from the second row on
  kCopy,     // out = x
  kFill,     // out = a
};

struct Task {
  Operation operation{};
  int out = 0;  // These four are slots.
  int x = 0;
  int y = 0;
  int a = 0;
};

// By slot.
struct Bindings {
  std::vector<Window> windows;
  std::vector<uint32_t> scalars;
};

// Whether no task's result depends on the order in which it visits elements.
bool IsWellDefined(const std::vector<Task>& tasks, const Bindings& bindings);

void Interpret(const std::vector<Task>& tasks, const Bindings& bindings,
               std::vector<uint32_t>& memory);

// Pairs of tasks that conflict, and that no path through other tasks orders.
uint32_t CountEdges(const std::vector<Task>& tasks, const Bindings& bindings);

}  // namespace stfd::test::model
