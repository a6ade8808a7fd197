#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "bench/work/kernel_call.h"
#include "bench/work/workload.h"

namespace stfd::bench {

// CUDASTF's cached graph. As its users do, each launch submits the tasks to a new graph_ctx, which
// finds the executable in the cache of an async_resources_handle that all launches share.
class CudastfGraph {
 public:
  // What tasks depend on. Tokens stand for no memory, which spares CUDASTF some work.
  enum class Tracking : uint8_t { kLogicalData, kTokens };

  // The workload and its device memory must outlive this.
  CudastfGraph(const Workload& workload, uint32_t* memory, Tracking tracking);
  ~CudastfGraph();

  // Returns when the tasks are done, and says whether the cache had the executable.
  bool Launch(std::span<KernelCall> calls);

 private:
  struct Resources;

  const Workload& workload_;
  uint32_t* memory_;
  Tracking tracking_;
  std::unique_ptr<Resources> resources_;
};

}  // namespace stfd::bench
