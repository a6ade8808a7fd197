// The peers that use nothing but CUDA.
#pragma once

#include <memory>

#include "bench/work/runner.h"
#include "bench/work/workload.h"

namespace stfd::bench {

// A CUDA graph with the fewest edges, instantiated once. A launch patches only the varied nodes.
std::unique_ptr<Runner> MakeGraphRunner(Workload workload);

// Launches the kernels one by one, each on its stream, with events between streams.
std::unique_ptr<Runner> MakeStreamRunner(Workload workload);

}  // namespace stfd::bench
