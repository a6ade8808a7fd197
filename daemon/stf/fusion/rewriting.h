// Makes a program with fewer nodes that gives the same results.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/stf/fusion/fused_kernels.h"
#include "daemon/stf/fusion/situation.h"
#include "daemon/stf/fusion/task_facts.h"

namespace stfd {

struct Rewritten {
  // It has the same slots and task numbers. Empty if nothing is gained, or while kernels are due.
  std::optional<LinkedProgram> program;
  std::vector<std::shared_ptr<const void>> modules;  // Of its fused kernels.
  bool awaits_kernels = false;
};

// For launches in that situation. It orders the kernels that it lacks.
Rewritten Rewrite(const LinkedProgram& program, const TaskFacts& facts, const Situation& situation,
                  FusedKernels& kernels);

}  // namespace stfd
