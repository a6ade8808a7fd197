// Carries running totals across the lanes of a warp, the warps of a tile and the tiles of a grid,
// in one pass over the data. Each block has one tile, and blocks start in their order.
//
// A total is *closed* if a run starts within it, so that nothing before it counts. The operator is
// only ever given the totals of two neighbouring stretches of one run.
#pragma once

#include <cub/util_ptx.cuh>

#include "daemon/ops/algorithms/kernels/gpu/threads.cuh"

namespace stfd::algorithms {

// A scan of one total from each lane.
template <class Op, class T>
class LaneScan {
 public:
  __forceinline__ LaneScan(T total, bool closed)
      : closed_lanes_(__ballot_sync(kAllLanes, closed)), through_(total) {
    const uint32_t starts = (closed_lanes_ | 1) << (kWarpThreads - 1 - Lane());
    const int reach = __clz(starts);
#pragma unroll
    for (int distance = 1; distance < kWarpThreads; distance *= 2) {
      const T earlier = cub::ShuffleUp<kWarpThreads>(through_, distance, 0, kAllLanes);
      if (distance <= reach) through_ = Op::Apply(earlier, through_);
    }
    before_ = cub::ShuffleUp<kWarpThreads>(through_, 1, 0, kAllLanes);
  }

  uint32_t closed_lanes() const { return closed_lanes_; }
  // The total of the warp up to and with this lane.
  T through() const { return through_; }
  // The total of all before this lane, given that of all before the warp.
  T Before(T outside) const {
    if (Lane() == 0) return outside;
    return closed_lanes_ & EarlierLanes() ? before_ : Op::Apply(outside, before_);
  }

 private:
  uint32_t closed_lanes_;
  T through_;
  T before_;
};

// What each tile tells the later ones. Either half of a total shares a word with the status, so no
// fence is needed, and a read that overlaps a write shows two statuses.
template <class T>
class TileStates {
 public:
  enum Status : uint32_t { kUnknown, kOpen, kClosed };

  explicit TileStates(const Arguments& p) : address_(uint64_t(p.workspace)) {}

  void Write(int tile, Status status, T total) const {
    uint64_t word = 0;
    memcpy(&word, &total, sizeof(T));
    asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(AddressOf(tile)),
                 "l"(word << 32 | status), "l"(word >> 32 << 32 | status)
                 : "memory");
  }

  Status Read(int tile, T& total) const {
    uint64_t low, high;
    asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(low), "=l"(high)
                 : "l"(AddressOf(tile))
                 : "memory");
    total = bits<T>(low >> 32 | high >> 32 << 32);
    return uint32_t(low) == uint32_t(high) ? Status(uint32_t(low)) : kUnknown;
  }

 private:
  uint64_t AddressOf(int tile) const { return address_ + uint64_t(tile) * kTileStateBytes; }

  uint64_t address_;
};

// The total before this tile, which is not the first. One warp calls it. It waits only for the
// tiles back to the nearest closed one, which with short runs is the neighbour.
template <class Op, class T>
__forceinline__ T LookBack(const TileStates<T>& states, uint32_t delay_ns) {
  using States = TileStates<T>;
  T before{};
#pragma unroll 1
  for (int nearest = blockIdx.x - 1;; nearest -= kWarpThreads) {
    T total{};
    uint32_t closed, needed;
    while (true) {
      const auto status = Lane() <= nearest ? states.Read(nearest - Lane(), total) : States::kOpen;
      closed = __ballot_sync(kAllLanes, status == States::kClosed);
      needed = closed ^ (closed - 1);
      if ((__ballot_sync(kAllLanes, status == States::kUnknown) & needed) == 0) break;
      if (delay_ns > 0) __nanosleep(delay_ns);
    }
    const int tiles = __popc(needed);
#pragma unroll 1
    for (int distance = 1; distance < tiles; distance *= 2) {
      const T earlier =
          cub::ShuffleDown<kWarpThreads>(total, distance, kWarpThreads - 1, kAllLanes);
      if (Lane() + distance < tiles) total = Op::Apply(earlier, total);
    }
    total = cub::ShuffleIndex<kWarpThreads>(total, 0, kAllLanes);
    before = nearest == blockIdx.x - 1 ? total : Op::Apply(total, before);
    if (closed != 0) return before;
  }
}

// The total before this warp in the whole grid, from each warp's own in its last lane. The grid's
// first warp must be closed, and gets T(). A grid of one block does not touch the states.
template <class Op, int kWarps, class T>
__forceinline__ T TotalBeforeWarp(const Arguments& p, T total, bool closed, uint32_t delay_ns) {
  static_assert(kWarps < kWarpThreads);
  using States = TileStates<T>;
  __shared__ T totals[kWarps];
  __shared__ bool closed_warps[kWarps];
  if (Lane() == kWarpThreads - 1) {
    totals[Warp()] = total;
    closed_warps[Warp()] = closed;
  }
  __syncthreads();
  if (Warp() == 0) {
    const States states(p);
    const bool is_warp = Lane() < kWarps;
    const LaneScan<Op, T> scan(is_warp ? totals[Lane()] : T(), !is_warp || closed_warps[Lane()]);
    const bool tile_closed = scan.closed_lanes() % (1u << kWarps) != 0;
    const bool tells = Lane() == kWarps - 1 && blockIdx.x + 1 < gridDim.x;
    if (tells) {
      states.Write(blockIdx.x, tile_closed ? States::kClosed : States::kOpen, scan.through());
    }
    const T before = blockIdx.x == 0 ? T() : LookBack<Op>(states, delay_ns);
    if (tells && !tile_closed) {
      states.Write(blockIdx.x, States::kClosed, Op::Apply(before, scan.through()));
    }
    if (is_warp) totals[Lane()] = scan.Before(before);
  }
  __syncthreads();
  return totals[Warp()];
}

}  // namespace stfd::algorithms
