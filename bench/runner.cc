#include "bench/runner.h"

#include <utility>

#include "bench/check_cuda.h"

namespace stfd::bench {

Runner::Runner(Workload workload) : workload_(std::move(workload)) {
  void* allocation = nullptr;
  CheckCuda(cudaMalloc(&allocation, bytes()), "cudaMalloc");
  memory_.reset(static_cast<uint32_t*>(allocation));
  cudaStream_t created = nullptr;
  CheckCuda(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "cudaStreamCreate");
  stream_.reset(created);
  CheckCuda(cudaMemcpy(memory(), InitialValues(workload_).data(), bytes(), cudaMemcpyHostToDevice),
            "cudaMemcpy");
  // A copy from pageable memory may return before the device has the bytes.
  CheckCuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

std::vector<double> Runner::Sample(size_t count) {
  return TimeEach(count, [this] { Launch(launches_++); });
}

size_t Runner::CountLaunches(Clock::time_point begin, Clock::time_point end) {
  size_t count = 0;
  while (true) {
    Launch(launches_++);
    const Clock::time_point now = Clock::now();
    if (now >= end) return count;
    if (now >= begin) ++count;
  }
}

void Runner::Check() {
  std::vector<uint32_t> values(bytes() / sizeof(uint32_t));
  CheckCuda(cudaMemcpy(values.data(), memory(), bytes(), cudaMemcpyDeviceToHost), "cudaMemcpy");
  CheckValues(workload_, launches_, values);
}

std::vector<KernelCall> Runner::MakeCalls() const {
  const auto cell = [this](uint32_t index) { return memory() + index * workload_.cell_size(); };
  std::vector<KernelCall> calls;
  calls.reserve(workload_.tasks.size());
  for (const Workload::Task& task : workload_.tasks) {
    const auto [left, centre, right] = task.inputs;
    calls.push_back({.function = AddressOf(workload_.kernel),
                     .blocks = workload_.blocks,
                     .array_count = workload_.is_stencil() ? 4U : 1U,
                     .arrays = {cell(task.output), cell(left), cell(centre), cell(right)},
                     .salt = task.salt});
  }
  return calls;
}

}  // namespace stfd::bench
