// segmented_reduce and spmv on the host.
#pragma once

#include "daemon/ops/algorithms/kernels/common/segment.cuh"
#include "daemon/ops/algorithms/kernels/host/fold.cuh"

namespace stfd::algorithms {

STFD_ENTRY(stfd_pass0, Arguments) {
  const auto c = p.Constants<SegmentsConstants>();
  Entries entries(p);
  for (Word output = 0; output < c.outputs; ++output) {
    const Segment segment = SegmentOf(p, output, c.entries, true);
    if (segment.bad) return;
    Reducer::Store(p, output,
                   Fold(segment.begin, segment.end, [&](Word i) { return entries.At(i); }));
  }
  entries.ReportBadEntry(p);
}

}  // namespace stfd::algorithms
