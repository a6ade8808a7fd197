// What fusion and pruning can tell of a program without its bindings.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/stf/fusion/purity.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

struct TaskFacts {
  // The arguments that name one data slot, of the tasks that are not pruned.
  struct Uses {
    uint32_t count = 0;
    uint32_t last_task = 0;
    bool last_is_in_loop = false;
  };

  // Nothing is filled in if the program has nothing to gain.
  static TaskFacts Of(const LinkedProgram& program);

  bool empty() const { return fusable.empty(); }

  std::vector<Purity> purity;          // By operation.
  std::vector<uint32_t> costly_calls;  // Likewise.
  std::vector<bool> fusable;           // By task.
  std::vector<bool> pruned;            // By task: it writes only temporaries that nothing reads.
  uint32_t pruned_tasks = 0;
  std::vector<Uses> uses;  // By Slot::at.
};

}  // namespace stfd
