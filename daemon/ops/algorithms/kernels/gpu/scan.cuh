// scan and scan_by_key on a GPU. A *head* is the first item of a run, and bit k of a thread's mask
// of them stands for its item k.
#pragma once

#include "daemon/ops/algorithms/kernels/common/scan_task.cuh"
#include "daemon/ops/algorithms/kernels/gpu/clear.cuh"
#include "daemon/ops/algorithms/kernels/gpu/look_back.cuh"
#include "daemon/ops/algorithms/kernels/gpu/scan_tile.cuh"

namespace stfd::algorithms {

static_assert(kItems <= 32);

// `previous` is the key before the warp's, in its first lane. The thread has `own` valid items.
__forceinline__ uint32_t FindHeads(Key (&keys)[kItems], Key previous, bool is_first, int own) {
  ArrangeLoaded(keys);
  const Key neighbour = cub::ShuffleUp<kWarpThreads>(keys[kItems - 1], 1, 0, kAllLanes);
  if (Lane() > 0) previous = neighbour;
  uint32_t heads = 0;
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    if (k < own &&
        ((k == 0 && is_first) || !Equality::Apply(value<Key>(previous), value<Key>(keys[k])))) {
      heads |= 1u << k;
    }
    previous = keys[k];
  }
  return heads;
}

// A tile that is not whole is rare, but the registers it needs limit how many tiles run at once. So
// it loads its values late, and an empty asm makes the compiler forget which items were valid.
template <bool kWhole>
__forceinline__ void ScanTile(const Arguments& p, const ScanTask& task, Word first, int valid) {
  const int offset = threadIdx.x * kItems;
  const int own = kWhole ? kItems : valid - offset;
  const bool is_first = blockIdx.x == 0 && threadIdx.x == 0;
  Key keys[kItems];
  Key previous{};
  Value values[kItems];
  if constexpr (kByKey) {
    LoadTile<kWhole>(task.keys + first, valid, keys);
    if (Lane() == 0 && !is_first && own > 0) previous = task.keys[first + offset - 1];
  }
  if (kWhole) LoadTile<kWhole>(task.values + first, valid, values);
  uint32_t heads = is_first;
  if constexpr (kByKey) heads = FindHeads(keys, previous, is_first, own);
  if (!kWhole) LoadTile<kWhole>(task.values + first, valid, values);
  ArrangeLoaded(values);

  Total totals[kItems];
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    totals[k] = Convert<Result>(values[k]);
    if (k >= own) {
      heads |= 1u << k;  // So the operator never sees it.
    } else if (heads >> k & 1) {
      if (task.seeded) totals[k] = Operator::Apply(task.seed, totals[k]);
    } else if (k > 0) {
      totals[k] = Operator::Apply(totals[k - 1], totals[k]);
    }
  }

  if (!kWhole) asm volatile("" : "+r"(valid), "+r"(heads));

  const LaneScan<Operator, Total> lanes(totals[kItems - 1], heads != 0);
  const Total before = lanes.Before(TotalBeforeWarp<Operator, kThreads / kWarpThreads>(
      p, lanes.through(), lanes.closed_lanes() != 0, task.delay_ns));

  const uint32_t before_first_head = (heads - 1) & ~heads;
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    if (before_first_head >> k & 1) totals[k] = Operator::Apply(before, totals[k]);
  }
  if (task.exclusive) {
#pragma unroll
    for (int k = kItems - 1; k >= 0; --k) {
      totals[k] = heads >> k & 1 ? task.seed : k > 0 ? totals[k - 1] : before;
    }
  }
  Result results[kItems];
#pragma unroll
  for (int k = 0; k < kItems; ++k) results[k] = totals[k];
  StoreTile<kWhole>(task.result + first, valid, results);
}

STFD_PASS(1, kThreads) {
  const ScanTask task(p);
  const Word first = Word(blockIdx.x) * kTileItems;
  const int valid = task.count - first < kTileItems ? task.count - first : kTileItems;
  const bool aligned = kTransposes || (IsVectorAligned(task.keys) && IsVectorAligned(task.values) &&
                                       IsVectorAligned(task.result));
  if (valid == kTileItems && aligned) {
    ScanTile<true>(p, task, first, valid);
  } else {
    ScanTile<false>(p, task, first, valid);
  }
}

}  // namespace stfd::algorithms
