// The pass that zeroes what later passes count or signal in.
#pragma once

#include "daemon/ops/algorithms/kernels/gpu/threads.cuh"

namespace stfd::algorithms {

STFD_PASS(0, kBlockThreads) {
  const auto c = p.Constants<ClearConstants>();
  uint32_t* words = c.argument == ClearConstants::kWorkspace ? p.Workspace<uint32_t>()
                                                             : p.Array<uint32_t>(c.argument);
#pragma unroll 1
  for (Word i = GridThread(); i < c.words; i += GridThreads()) words[i] = 0;
}

}  // namespace stfd::algorithms
