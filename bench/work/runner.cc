#include "bench/work/runner.h"

#include <utility>

namespace stfd::bench {

Runner::Runner(Workload workload)
    : workload_(std::move(workload)), memory_(CopyToDevice(InitialValues(workload_))) {}

std::vector<double> Runner::Sample(size_t count) {
  return TimeEach(count, [this] { Launch(launches_++); });
}

void Runner::Check() {
  CheckValues(workload_, launches_, CopyToHost(memory(), workload_.cells * workload_.cell_size()));
}

std::vector<KernelCall> Runner::MakeCalls() const {
  const auto cell = [this](uint32_t index) { return memory() + index * workload_.cell_size(); };
  std::vector<KernelCall> calls;
  calls.reserve(workload_.tasks.size());
  for (const Workload::Task& task : workload_.tasks) {
    const auto [left, centre, right] = task.inputs;
    calls.push_back({.function = AddressOf(workload_.kernel),
                     .blocks = workload_.blocks,
                     .threads = workload_.threads(),
                     .array_count = workload_.has_inputs() ? 4U : 1U,
                     .arrays = {cell(task.output), cell(left), cell(centre), cell(right)},
                     .salt = task.salt});
  }
  return calls;
}

}  // namespace stfd::bench
