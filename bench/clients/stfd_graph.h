// Workloads as graphs of stfd.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "bench/work/kernels.h"
#include "bench/work/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// Gives each task its kernel. If it is empty the tasks are generated ones that compute the same.
using KernelOfTask = std::function<Kernel(size_t task)>;

// The peers' own kernel for every task. Empty on the host back end.
KernelOfTask LoadKernel(Client& client, KernelKind kind);

enum class Generated : uint8_t { kMap, kParallelFor };  // The second only for a chain.

Graph BuildGraph(const Workload& workload, const View<uint32_t>& memory,
                 const KernelOfTask& kernel_of, Generated generated = Generated::kMap);

// The bindings of the varied tasks.
class Salts {
 public:
  explicit Salts(const Workload& workload);

  // They last until the next call.
  std::span<const Binding> Of(uint32_t launch);

 private:
  const Workload& workload_;
  std::vector<std::string> names_;
  std::vector<Binding> bindings_;
};

}  // namespace stfd::bench
