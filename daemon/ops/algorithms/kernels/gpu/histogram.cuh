// histogram on a GPU. Needs Value, Count and Bins.
#pragma once

#include "daemon/ops/algorithms/kernels/gpu/clear.cuh"
#include "daemon/ops/algorithms/kernels/gpu/vectors.cuh"

namespace stfd::algorithms {

STFD_PASS(1, kBlockThreads) {
  // Lanes count in different copies of a bin, so that they seldom wait for each other.
  extern __shared__ uint32_t block_counts[];
  const auto c = p.Constants<HistogramConstants>();
  const int copies = c.copies;
  const Bins bins(p, c.bins);
  Count* counts = p.Array<Count>(Bins::kCountsArgument);
  for (int i = threadIdx.x; i < c.bins * copies; i += kBlockThreads) block_counts[i] = 0;
  __syncthreads();

  VisitShare(p.Array<const Value>(0), c.count, GridThread(), GridThreads(), [&](Value x, Word) {
    const int bin = bins.Find(x);
    if (bin < 0) return;
    if (copies == 0) {
      atomicAdd(&counts[bin], Count(1));
    } else {
      atomicAdd(&block_counts[bin * copies + (threadIdx.x & (copies - 1))], 1u);
    }
  });
  if (copies == 0) return;

  __syncthreads();
  for (int bin = threadIdx.x; bin < c.bins; bin += kBlockThreads) {
    Count sum = 0;
    for (int copy = 0; copy < copies; ++copy) sum += block_counts[bin * copies + copy];
    if (sum != 0) atomicAdd(&counts[bin], sum);
  }
}

}  // namespace stfd::algorithms
