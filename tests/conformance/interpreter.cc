#include "tests/conformance/interpreter.h"

#include <algorithm>
#include <set>

namespace stfd::test::model {
namespace {

std::vector<int> InputsOf(const Task& task) {
  if (task.operation == Operation::kFill) return {};
  if (task.operation == Operation::kCombine) return {task.x, task.y};
  return {task.x};
}

bool Intersect(const Window& a, const Window& b) {
  const std::vector<int> words = a.Words();
  return std::ranges::find_first_of(words, b.Words()) != words.end();
}

bool WritesWhatOtherUses(const Task& writer, const Task& other, const Bindings& bindings) {
  std::vector<int> used = InputsOf(other);
  used.push_back(other.out);
  return std::ranges::any_of(used, [&](int slot) {
    return Intersect(bindings.windows[writer.out], bindings.windows[slot]);
  });
}

}  // namespace

std::vector<int> Window::Words() const {
  std::vector<int> words;
  for (int i = 0; i < shape[0]; ++i) {
    for (int j = 0; j < shape[1]; ++j) words.push_back(At(i, j));
  }
  return words;
}

bool IsWellDefined(const std::vector<Task>& tasks, const Bindings& bindings) {
  for (const Task& task : tasks) {
    const Window& out = bindings.windows[task.out];
    const std::vector<int> words = out.Words();
    if (std::set(words.begin(), words.end()).size() != words.size()) return false;
    const bool is_map =
        task.operation == Operation::kUpdate || task.operation == Operation::kCombine;
    for (const int slot : InputsOf(task)) {
      const Window& input = bindings.windows[slot];
      if (Intersect(out, input) && !(is_map && input.Words() == words)) return false;
    }
  }
  return true;
}

void Interpret(const std::vector<Task>& tasks, const Bindings& bindings,
               std::vector<uint32_t>& memory) {
  for (const Task& task : tasks) {
    const auto at = [&](int slot, int i, int j) -> uint32_t& {
      return memory.at(bindings.windows[slot].At(i, j));
    };
    const auto [rows, columns] = bindings.windows[task.out].shape;
    const uint32_t a = bindings.scalars[task.a];
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        uint32_t& out = at(task.out, i, j);
        switch (task.operation) {
          case Operation::kUpdate:
            out = 31 * out + at(task.x, i, j) + a;
            break;
          case Operation::kCombine:
            out = 7 * (at(task.x, i, j) ^ a) + at(task.y, i, j);
            break;
          case Operation::kShift:
            if (i > 0) out += 3 * at(task.x, i - 1, columns - 1 - j) + a;
            break;
          case Operation::kCopy:
            out = at(task.x, i, j);
            break;
          case Operation::kFill:
            out = a;
            break;
        }
      }
    }
  }
}

uint32_t CountEdges(const std::vector<Task>& tasks, const Bindings& bindings) {
  uint32_t edges = 0;
  std::vector<std::set<size_t>> ancestors(tasks.size());
  for (size_t later = 0; later < tasks.size(); ++later) {
    for (size_t earlier = later; earlier-- > 0;) {
      if (ancestors[later].contains(earlier)) continue;
      if (WritesWhatOtherUses(tasks[earlier], tasks[later], bindings) ||
          WritesWhatOtherUses(tasks[later], tasks[earlier], bindings)) {
        ++edges;
        ancestors[later].insert(earlier);
        ancestors[later].insert(ancestors[earlier].begin(), ancestors[earlier].end());
      }
    }
  }
  return edges;
}

}  // namespace stfd::test::model
