#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/harness/cuda_owners.h"
#include "bench/work/kernel_call.h"
#include "bench/work/workload.h"

namespace stfd::bench {

inline void LaunchOn(cudaStream_t stream, KernelCall& call) {
  CheckCuda(cudaLaunchKernel(call.function, dim3(call.blocks), dim3(call.threads),
                             call.Arguments().data(), 0, stream),
            "cudaLaunchKernel");
}

// A contender that runs a workload on cudaMalloc memory of its own, in this process.
class Runner : public Contender {
 public:
  explicit Runner(Workload workload);

  std::vector<double> Sample(size_t count) final;
  void Check() override;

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
