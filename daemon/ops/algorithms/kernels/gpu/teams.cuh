// Teams of threads that merge partial results in a fixed order. A team's width is a power of two up
// to a warp, or the whole block. Needs a Reducer.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "daemon/ops/algorithms/kernels/gpu/threads.cuh"

namespace stfd::algorithms {

using Partial = Reducer::Partial;
static_assert(sizeof(Partial) <= kPartialBytes);

// The whole block calls it. Each team's first thread gets the result.
__forceinline__ Partial MergeTeam(Partial total, int width) {
  if (width == kBlockThreads) {
    using BlockReduce = cub::BlockReduce<Partial, kBlockThreads>;
    __shared__ BlockReduce::TempStorage storage;
    total = BlockReduce(storage).Reduce(total,
                                        [](Partial a, Partial b) { return Reducer::Merge(a, b); });
    __syncthreads();
    return total;
  }
#pragma unroll 1
  for (int distance = width / 2; distance > 0; distance /= 2) {
    total = Reducer::Merge(
        total, cub::ShuffleDown<kWarpThreads>(total, distance, kWarpThreads - 1, kAllLanes));
  }
  return total;
}

// One chunk of one output. Chunks interleave, so a thread is one member among all of the output's.
struct Job {
  Word output, chunk, chunks;
  int thread, width;  // Within the team, and of it.
  bool real;          // A block's last teams may have nothing to do.

  Job(Word number, Word outputs, Word chunks, int thread, int width)
      : output(chunks == 1 ? number : number / chunks),
        chunk(number - output * chunks),
        chunks(chunks),
        thread(thread),
        width(width),
        real(output < outputs) {}

  Word Member() const { return chunk * width + thread; }
  Word Members() const { return chunks * width; }

  void Finish(const Arguments& p, Partial total) const {
    if (!real || thread != 0) return;
    if (chunks == 1) {
      Reducer::Store(p, output, total);
    } else {
      p.Workspace<Partial>()[output * chunks + chunk] = total;
    }
  }
};

// Calls work(job, the number of the block's first job) equally often in all threads of a block.
template <class Work>
__forceinline__ void ForEachJob(Word outputs, Word chunks, int width, Work work) {
  const int teams = kBlockThreads / width;
  const int team = threadIdx.x / width;
#pragma unroll 1
  for (Word first = Word(blockIdx.x) * teams; first < outputs * chunks;
       first += Word(gridDim.x) * teams) {
    work(Job(first + team, outputs, chunks, threadIdx.x - team * width, width), first);
  }
}

// Merges at(i) for every `step`th i, with several loads in flight.
template <int kInFlight, class At>
__forceinline__ Partial MergeStrided(Word i, Word end, Word step, At at) {
  Partial total = Reducer::Start();
#pragma unroll 1
  for (; i + (kInFlight - 1) * step < end; i += kInFlight * step) {
    Partial some[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) some[k] = at(i + k * step);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) total = Reducer::Merge(total, some[k]);
  }
#pragma unroll 1
  for (; i < end; i += step) total = Reducer::Merge(total, at(i));
  return total;
}

// Merges the chunks that another pass has left.
STFD_PASS(0, kBlockThreads) {
  const auto c = p.Constants<PartialsConstants>();
  ForEachJob(c.outputs, 1, c.width, [&](const Job& job, Word) {
    const Partial* partials = p.Workspace<const Partial>() + job.output * c.chunks;
    const Partial total = MergeStrided<4>(job.thread, job.real ? c.chunks : 0, job.width,
                                          [&](Word i) { return partials[i]; });
    job.Finish(p, MergeTeam(total, job.width));
  });
}

}  // namespace stfd::algorithms
