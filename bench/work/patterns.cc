#include "bench/work/patterns.h"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <vector>

namespace stfd::bench {
namespace {

constexpr int kColumns = 8;

bool HasTask(const std::string& pattern, int row, int column) {
  // A sweep is a wavefront, which enters at one corner and leaves at the opposite one.
  if (pattern == "sweep") return column <= row && row - column < int{kPatternTasks} / kColumns;
  return pattern != "tree" || row >= 3 || column < 1 << row;
}

// Some may have no task.
std::vector<int> ColumnsBefore(const std::string& pattern, int row, int column,
                               std::mt19937& dice) {
  if (pattern == "trivial") return {};
  if (pattern == "stencil") return {column - 1, column, column + 1};
  if (pattern == "sweep") return {column - 1, column};
  if (pattern == "tree") return {column / 2};
  if (pattern == "fft") {
    const int distance = 1 << (row + 2) % 3;
    return {column - distance, column, column + distance};
  }
  if (pattern != "random") throw std::invalid_argument("no pattern is named " + pattern);
  const auto any = [&] { return static_cast<int>(dice() % kColumns); };
  return {column, any(), any()};
}

}  // namespace

Workload PatternOf(const std::string& name, uint32_t steps) {
  // Each task has a cell, so that the pattern's edges are the only ones. The last is never written.
  Workload workload{
      .kernel = KernelKind::kWork, .blocks = kPatternBlocks, .cells = kPatternTasks + 1};
  std::mt19937 dice(kPatternTasks);
  std::array<std::optional<uint32_t>, kColumns> before;
  for (int row = 0; workload.tasks.size() < kPatternTasks; ++row) {
    std::array<std::optional<uint32_t>, kColumns> now;
    for (int column = 0; column < kColumns && workload.tasks.size() < kPatternTasks; ++column) {
      if (!HasTask(name, row, column)) continue;
      now[column] = workload.tasks.size();
      Workload::Task& task = workload.tasks.emplace_back();
      task.output = workload.tasks.size() - 1;
      task.salt = steps;
      task.stream = column;
      for (const int from : ColumnsBefore(name, row, column, dice)) {
        if (from < 0 || from >= kColumns || !before[from]) continue;
        if (std::ranges::count(task.predecessors, *before[from]) == 0)
          task.predecessors.push_back(*before[from]);
      }
      std::ranges::sort(task.predecessors);
      task.inputs.fill(kPatternTasks);
      std::ranges::copy(task.predecessors, task.inputs.begin());
    }
    before = now;
  }
  return workload;
}

}  // namespace stfd::bench
