// scan and scan_by_key on the host.
#pragma once

#include "daemon/ops/algorithms/kernels/common/scan_task.cuh"

namespace stfd::algorithms {

// One long chain of float additions stops growing at 2^24 terms, which a GPU's tree does not.
template <class Op, class T>
struct Accumulator {
  using Type = T;
};
template <>
struct Accumulator<Sum, float> {
  using Type = double;
};

STFD_ENTRY(stfd_pass0, Arguments) {
  using Running = Accumulator<Operator, Total>::Type;
  const ScanTask task(p);
  Running total{};
  for (Word i = 0; i < task.count; ++i) {
    const Running x = Convert<Result>(task.values[i]);
    const bool head = i == 0 || (kByKey && !Equality::Apply(value<Key>(task.keys[i - 1]),
                                                            value<Key>(task.keys[i])));
    const Running before = head ? task.seed : total;
    total = head && !task.seeded ? x : Operator::Apply(before, x);
    task.result[i] = Total(task.exclusive ? before : total);
  }
}

}  // namespace stfd::algorithms
