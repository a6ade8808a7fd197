// Conjugate gradient in CUDASTF. That of CCCL 3.2 cannot loop on the device, so the host tests each
// round.
#pragma once

#include <cstdint>
#include <memory>

#include "bench/work/solver.h"

namespace stfd::bench {

// Submits each round's tasks to one stream_ctx.
std::unique_ptr<Solver> MakeCudastfStreamSolver(int32_t side);

// Records one round with a graph_ctx, and launches that graph again and again.
std::unique_ptr<Solver> MakeCudastfGraphSolver(int32_t side);

}  // namespace stfd::bench
