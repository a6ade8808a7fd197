#pragma once

#include <cstdint>
#include <memory>

#include "bench/work/mlp.h"

namespace stfd::bench {

// One graph for each batch size, captured from calls of cuBLASLt with fused bias and ReLU.
std::unique_ptr<Mlp> MakeCapturedMlp(DataType type, int64_t largest_batch);

}  // namespace stfd::bench
