// Task graphs, described once for all contenders and for the reference on the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/kernels.h"

namespace stfd::bench {

// Its memory is one array, cut into equal cells.
struct Workload {
  struct Task {
    uint32_t output = 0;               // A chain also reads this cell.
    std::array<uint32_t, 3> inputs{};  // Of a stencil. At its sides the centre counts twice.
    uint32_t salt = 0;
    std::vector<uint32_t> predecessors;  // For the hand-built graph; the others infer them.
  };

  KernelKind kernel = KernelKind::kChain;
  unsigned blocks = 1;
  uint32_t cells = 1;
  std::vector<Task> tasks;
  // The task whose salt is the number of the launch, counted from 0.
  std::optional<size_t> varied;

  bool is_stencil() const { return kernel == KernelKind::kStencil; }
  size_t cell_size() const { return size_t{blocks} * kThreads; }
};

inline constexpr uint32_t kStencilWidth = 8;

enum class Rows : uint8_t {
  kTwo,         // Steps write them in turn.
  kOnePerStep,  // So each task writes a view of its own.
};

Workload ChainOf(uint32_t tasks);
Workload StencilOf(uint32_t tasks, Rows rows = Rows::kTwo);

// The workloads that processes name to each other: single, single_patched, chain, stencil and spin.
Workload WorkloadNamed(const std::string& name);

std::vector<uint32_t> InitialValues(const Workload& workload);

// Throws unless `values` are what that many launches make of the initial ones.
void CheckValues(const Workload& workload, uint32_t launches, const std::vector<uint32_t>& values);

}  // namespace stfd::bench
