#include "tests/conformance/interpreter.h"

#include <algorithm>
#include <map>
#include <set>

namespace stfd::test::model {
namespace {

std::vector<int> WordsOf(int slot, const Bindings& bindings) {
  if (slot == kNone || bindings.numbers[slot]) return {};
  return bindings.windows[slot].Words();
}

bool Intersect(const std::vector<int>& a, const std::vector<int>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool WritesWhatOtherUses(const Task& writer, const Task& other, const Bindings& bindings) {
  if (writer.token && other.token && writer.token->writes &&
      writer.token->index == other.token->index) {
    return true;
  }
  return std::ranges::any_of(std::array{other.out, other.x, other.y, other.a}, [&](int slot) {
    return Intersect(WordsOf(writer.out, bindings), WordsOf(slot, bindings));
  });
}

bool IsWellDefined(const Task& task, const Bindings& bindings) {
  const std::vector<int> out = WordsOf(task.out, bindings);
  if (std::set(out.begin(), out.end()).size() != out.size()) return false;
  if (Intersect(out, WordsOf(task.a, bindings))) return false;
  const bool is_map = task.operation == Operation::kUpdate ||
                      task.operation == Operation::kCombine || task.operation == Operation::kToss;
  return std::ranges::none_of(std::array{task.x, task.y}, [&](int slot) {
    const std::vector<int> input = WordsOf(slot, bindings);
    return Intersect(out, input) && !(is_map && input == out);
  });
}

uint32_t StartOf(Fold fold) {
  if (fold == Fold::kProduct) return 1;
  return fold == Fold::kMin || fold == Fold::kAnd ? ~0U : 0;
}

uint32_t Apply(Fold fold, uint32_t left, uint32_t right) {
  switch (fold) {
    case Fold::kSum:
      return left + right;
    case Fold::kProduct:
      return left * right;
    case Fold::kMin:
      return std::min(left, right);
    case Fold::kMax:
      return std::max(left, right);
    case Fold::kAnd:
      return left & right;
    case Fold::kOr:
      return left | right;
    default:
      return left ^ right;
  }
}

class Interpreter {
 public:
  Interpreter(const Program& program, const Bindings& bindings, std::vector<uint32_t>& memory)
      : bindings_(bindings), memory_(memory) {
    for (int slot = 0; slot < std::ssize(program.slots); ++slot) {
      if (program.slots[slot].kind != Slot::Kind::kScalar) continue;
      scalars_[slot] = bindings.numbers[slot] ? *bindings.numbers[slot] : At(slot);
    }
    Number(program.tasks);
  }

  void Run(const std::vector<Task>& tasks) {
    for (const Task& task : tasks) {
      if (task.IsLoop()) {
        RunLoop(task);
      } else if (task.operation == Operation::kCall) {
        Run(task.body);
      } else {
        RunElements(task);
      }
    }
  }

  const std::vector<LoopCount>& counts() const { return counts_; }

 private:
  void Number(const std::vector<Task>& tasks) {
    for (const Task& task : tasks) {
      if (task.IsLoop()) {
        loops_[&task] = counts_.size();
        counts_.push_back({.task = next_task_});
      }
      if (task.operation != Operation::kCall) ++next_task_;
      Number(task.body);
    }
  }

  uint32_t& At(int slot, int i = 0, int j = 0) {
    return memory_.at(bindings_.windows[slot].At(i, j));
  }

  void RunLoop(const Task& loop) {
    LoopCount& count = counts_[loops_.at(&loop)];
    const bool has_condition = loop.operation == Operation::kWhile;
    for (int round = 0; !has_condition || At(loop.x) != 0; ++round, ++count.rounds) {
      if (round == loop.rounds.value_or(bindings_.rounds)) {
        count.reached_bound |= has_condition;
        return;
      }
      Run(loop.body);
    }
  }

  void RunElements(const Task& task) {
    const auto [rows, columns] = bindings_.windows[task.out == kNone ? task.x : task.out].shape;
    uint32_t a = 0;
    if (task.a != kNone) a = scalars_.contains(task.a) ? scalars_[task.a] : At(task.a);
    uint32_t total = StartOf(task.fold);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        if (task.operation == Operation::kFold) {
          total = Apply(task.fold, total, At(task.x, i, j) | a);
          continue;
        }
        uint32_t& out = At(task.out, i, j);
        switch (task.operation) {
          case Operation::kUpdate:
            out = 31 * out + At(task.x, i, j) + a;
            break;
          case Operation::kCombine:
            out = 7 * (At(task.x, i, j) ^ a) + At(task.y, i, j);
            break;
          case Operation::kShift:
            if (i > 0) out += 3 * At(task.x, i - 1, columns - 1 - j) + a;
            break;
          case Operation::kCopy:
            out = At(task.x, i, j);
            break;
          case Operation::kMirror:
            out = At(task.x, rows - 1 - i, j) + a;
            total = Apply(task.fold, total, out ^ i);
            break;
          case Operation::kToss:
            out = (At(task.x) + a) % 5;
            break;
          default:
            out = a;
        }
      }
    }
    if (task.accumulate) total = Apply(task.fold, At(task.total), total);
    if (task.total != kNone) At(task.total) = total;
  }

  const Bindings& bindings_;
  std::vector<uint32_t>& memory_;
  std::map<int, uint32_t> scalars_;  // As they were when the launch started.
  std::map<const Task*, size_t> loops_;
  std::vector<LoopCount> counts_;
  uint32_t next_task_ = 0;
};

}  // namespace

std::vector<int> Window::Words() const {
  std::vector<int> words;
  for (int i = 0; i < shape[0]; ++i) {
    for (int j = 0; j < shape[1]; ++j) words.push_back(At(i, j));
  }
  return words;
}

bool IsWellDefined(const std::vector<Task>& tasks, const Bindings& bindings) {
  return std::ranges::all_of(tasks, [&](const Task& task) {
    return IsWellDefined(task, bindings) && IsWellDefined(task.body, bindings);
  });
}

std::vector<LoopCount> Interpret(const Program& program, const Bindings& bindings,
                                 std::vector<uint32_t>& memory) {
  Interpreter interpreter(program, bindings, memory);
  interpreter.Run(program.tasks);
  return interpreter.counts();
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
