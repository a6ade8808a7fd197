// select on a GPU. Each value that is not chosen writes one zero, from the result's end.
#pragma once

#include <cub/block/block_load.cuh>

#include "daemon/ops/algorithms/kernels/common/select_task.cuh"
#include "daemon/ops/algorithms/kernels/gpu/clear.cuh"
#include "daemon/ops/algorithms/kernels/gpu/look_back.cuh"

namespace stfd::algorithms {

STFD_PASS(1, kSelectThreads) {
  constexpr int kTileItems = kSelectThreads * kSelectItems;
  const SelectTask task(p);
  const Word first = Word(blockIdx.x) * kTileItems;
  const int valid = task.count - first < kTileItems ? task.count - first : kTileItems;
  // A thread's item k is in row k of its warp's items.
  const int warp_offset = Warp() * kWarpThreads * kSelectItems;
  const auto is_valid = [&](int k) { return warp_offset + k * kWarpThreads + Lane() < valid; };

  Value values[kSelectItems];
  Tested tested[kSelectItems];
  cub::LoadDirectWarpStriped(threadIdx.x, task.values + first, values, valid, Value());
  if (kWithFlags) {
    cub::LoadDirectWarpStriped(threadIdx.x, task.tested + first, tested, valid, Tested());
  }
  uint32_t chosen = 0;
  int chosen_in_warp = 0;
#pragma unroll
  for (int k = 0; k < kSelectItems; ++k) {
    const bool wanted =
        is_valid(k) && Predicate::Apply(value<Tested>(kWithFlags ? tested[k] : Tested(values[k])));
    chosen |= uint32_t(wanted) << k;
    chosen_in_warp += __popc(__ballot_sync(kAllLanes, wanted));
  }

  Word kept = TotalBeforeWarp<Sum, kSelectThreads / kWarpThreads>(
      p, Word(chosen_in_warp), blockIdx.x == 0 && Warp() == 0, task.delay_ns);
#pragma unroll
  for (int k = 0; k < kSelectItems; ++k) {
    const bool wanted = chosen >> k & 1;
    const uint32_t lanes = __ballot_sync(kAllLanes, wanted);
    const Word kept_before = kept + __popc(lanes & EarlierLanes());
    const Word dropped_before = first + warp_offset + k * kWarpThreads + Lane() - kept_before;
    if (is_valid(k)) {
      task.result[wanted ? kept_before : task.count - 1 - dropped_before] =
          wanted ? values[k] : Value();
    }
    kept += __popc(lanes);
  }
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == kSelectThreads - 1) *task.chosen_count = kept;
}

}  // namespace stfd::algorithms
