// select on the host.
#pragma once

#include "daemon/ops/algorithms/kernels/common/select_task.cuh"

namespace stfd::algorithms {

STFD_ENTRY(stfd_pass0, Arguments) {
  const SelectTask task(p);
  Word chosen = 0;
  for (Word i = 0; i < task.count; ++i) {
    if (Predicate::Apply(value<Tested>(task.tested[i]))) task.result[chosen++] = task.values[i];
  }
  for (Word i = chosen; i < task.count; ++i) task.result[i] = Value();
  *task.chosen_count = chosen;
}

}  // namespace stfd::algorithms
