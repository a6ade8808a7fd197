// segmented_reduce and spmv on a GPU. Teams are as wide as suits the average segment.
#pragma once

#include "daemon/ops/algorithms/kernels/common/segment.cuh"
#include "daemon/ops/algorithms/kernels/gpu/teams.cuh"

namespace stfd::algorithms {

// A segment with more entries for each thread of a narrow team is left to the whole block.
constexpr int kLongSegmentEntries = 128;

STFD_PASS(1, kBlockThreads) {
  __shared__ bool left_to_block[kBlockThreads];
  const auto c = p.Constants<SegmentsConstants>();
  Entries entries(p);
  const auto merge = [&](const Job& job, Segment segment) {
    // Between offsets that fall, every segment can span all the entries. Once that has been
    // reported the results are undefined, so long ones are not worth their quadratic time.
    if (segment.end - segment.begin > kLongSegmentEntries * job.Members() &&
        *(const volatile uint64_t*)p.violation != 0) {
      segment = Segment();
    }
    return MergeTeam(MergeStrided<4>(segment.begin + job.Member(), segment.end, job.Members(),
                                     [&](Word i) { return entries.At(i); }),
                     job.width);
  };
  ForEachJob(c.outputs, c.chunks, c.width, [&](const Job& job, Word first) {
    const Segment segment =
        job.real ? SegmentOf(p, job.output, c.entries, job.Member() == 0) : Segment();
    const bool is_long = job.width < kBlockThreads &&
                         segment.end - segment.begin > kLongSegmentEntries * job.Members();
    const Partial total = merge(job, is_long ? Segment() : segment);
    if (!is_long) job.Finish(p, total);

    if (!__syncthreads_or(is_long)) return;
    left_to_block[threadIdx.x] = is_long;
    __syncthreads();
#pragma unroll 1
    for (int team = 0; team * job.width < kBlockThreads; ++team) {
      if (!left_to_block[team * job.width]) continue;
      const Job whole(first + team, c.outputs, c.chunks, threadIdx.x, kBlockThreads);
      whole.Finish(p, merge(whole, SegmentOf(p, whole.output, c.entries, false)));
    }
  });
  entries.ReportBadEntry(p);
}

}  // namespace stfd::algorithms
