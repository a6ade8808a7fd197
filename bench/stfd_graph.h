// Workloads as graphs of stfd.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "bench/kernels.h"
#include "bench/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// Gives each task its kernel. If it is empty the tasks are maps that compute the same.
using KernelOfTask = std::function<Kernel(size_t task)>;

// The peers' own kernel for every task. Empty on the host back end.
KernelOfTask LoadKernel(Client& client, KernelKind kind);

Graph BuildGraph(const Workload& workload, const View<uint32_t>& memory,
                 const KernelOfTask& kernel_of);

// Binds the varied task's salt, if the workload has one.
Future LaunchNumber(const Prepared& graph, const Workload& workload, uint32_t number,
                    const LaunchOptions& options = {});

}  // namespace stfd::bench
