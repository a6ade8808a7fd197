// reduce and arg_reduce on a GPU.
#pragma once

#include "daemon/ops/algorithms/kernels/gpu/teams.cuh"
#include "daemon/ops/algorithms/kernels/gpu/vectors.cuh"

namespace stfd::algorithms {

// Rows: the values of an output are neighbours.
STFD_PASS(1, kBlockThreads) {
  const auto c = p.Constants<ReduceConstants>();
  ForEachJob(c.outputs, c.chunks, c.width, [&](const Job& job, Word) {
    Partial total = Reducer::Start();
    VisitShare(p.Array<const Value>(0) + job.output * c.length, job.real ? c.length : 0,
               job.Member(), job.Members(),
               [&](Value x, Word i) { total = Reducer::Merge(total, Reducer::Lift(x, i)); });
    job.Finish(p, MergeTeam(total, job.width));
  });
}

// Columns: neighbouring outputs have neighbouring values, so here the teams of a block interleave,
// and may have any width that is a power of two.
STFD_PASS(2, kBlockThreads) {
  __shared__ Partial totals[kBlockThreads];
  const auto c = p.Constants<ReduceConstants>();
  const int teams = kBlockThreads / int(c.width);
  const Word groups = CeilDivide(c.outputs, teams);
#pragma unroll 1
  for (Word at = blockIdx.x; at < groups * c.chunks; at += gridDim.x) {
    const Word output = at % groups * teams + threadIdx.x % teams;
    const Job job(output * c.chunks + at / groups, c.outputs, c.chunks, threadIdx.x / teams,
                  c.width);
    const Value* column =
        p.Array<const Value>(0) + output / c.inner * c.length * c.inner + output % c.inner;
    Partial total = MergeStrided<8>(job.Member(), job.real ? c.length : 0, job.Members(),
                                    [&](Word i) { return Reducer::Lift(column[i * c.inner], i); });
#pragma unroll 1
    for (int distance = kBlockThreads / 2; distance >= teams; distance /= 2) {
      totals[threadIdx.x] = total;
      __syncthreads();
      if (threadIdx.x < distance) total = Reducer::Merge(total, totals[threadIdx.x + distance]);
      __syncthreads();
    }
    job.Finish(p, total);
  }
}

}  // namespace stfd::algorithms
