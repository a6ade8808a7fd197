// Task graphs, described once for all contenders and for the reference on the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/work/kernels.h"

namespace stfd::bench {

// Its memory is one array, cut into equal cells.
struct Workload {
  struct Task {
    uint32_t output = 0;               // A chain also reads this cell.
    std::array<uint32_t, 3> inputs{};  // Of a stencil. At its sides the centre counts twice.
    uint32_t salt = 0;
    uint32_t stream = 0;                 // For the peer with plain streams.
    std::vector<uint32_t> predecessors;  // For the hand-built graph; the others infer them.
  };

  KernelKind kernel = KernelKind::kChain;
  unsigned blocks = 1;
  uint32_t cells = 1;
  std::vector<Task> tasks;
  // The task whose salt is the number of the launch, counted from 0.
  std::optional<size_t> varied;

  bool varies_all = false;  // Each salt grows by one from launch to launch.

  bool has_inputs() const { return kernel == KernelKind::kStencil || kernel == KernelKind::kWork; }
  unsigned threads() const { return kernel == KernelKind::kWork ? kWorkThreads : kThreads; }
  // Whether a runtime must be told of that input: not twice, and not of a cell that never changes.
  bool IsTracked(const Task& task, size_t input) const {
    if (kernel == KernelKind::kWork) return input < task.predecessors.size();
    return input == 1 || task.inputs[input] != task.inputs[1];
  }
  // Calls `set(task, salt)` for those that change at each launch.
  template <typename Set>
  void ForEachVaried(uint32_t launch, Set set) const {
    if (varied) set(*varied, launch);
    for (size_t task = 0; varies_all && task < tasks.size(); ++task)
      set(task, tasks[task].salt + launch);
  }
  size_t cell_size() const { return size_t{blocks} * kThreads; }
};

inline constexpr uint32_t kStencilWidth = 8;

enum class Rows : uint8_t {
  kTwo,         // Steps write them in turn.
  kOnePerStep,  // So each task writes a view of its own.
};

Workload ChainOf(uint32_t tasks);
Workload StencilOf(uint32_t tasks, Rows rows = Rows::kTwo);

// The workloads that processes name to each other: single, single_patched, chain, stencil,
// chain_rebound, stencil_rebound, spin (on 8 SMs), spin4, and PATTERN:STEPS for those of
// patterns.h.
Workload WorkloadNamed(const std::string& name);

std::vector<uint32_t> InitialValues(const Workload& workload);

// Throws unless `values` are what that many launches make of the initial ones.
void CheckValues(const Workload& workload, uint32_t launches, const std::vector<uint32_t>& values);

}  // namespace stfd::bench
