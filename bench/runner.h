#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/contender.h"
#include "bench/cuda_owners.h"
#include "bench/kernel_call.h"
#include "bench/workload.h"

namespace stfd::bench {

// A contender that runs a workload on cudaMalloc memory of its own, in this process.
class Runner : public Contender {
 public:
  explicit Runner(Workload workload);

  std::vector<double> Sample(size_t count) final;
  void Check() override;

  // Launches from now until `end`, and counts those that finish between the two times.
  size_t CountLaunches(Clock::time_point begin, Clock::time_point end);

 protected:
  // Returns when the tasks are done. `number` is the salt of the varied task.
  virtual void Launch(uint32_t number) = 0;

  const Workload& workload() const { return workload_; }
  uint32_t* memory() const { return memory_.get(); }
  cudaStream_t stream() const { return stream_.get(); }

  // One for each task.
  std::vector<KernelCall> MakeCalls() const;

 private:
  Workload workload_;
  CudaMemory<uint32_t> memory_;
  CudaStream stream_ = CreateStream();
  uint32_t launches_ = 0;
};

}  // namespace stfd::bench
