// A radix sort on a GPU, with CUB's Onesweep agents. contract.h describes the workspace.
#pragma once

// These headers define them anew.
#undef INFINITY
#undef NAN

#include <cub/agent/agent_radix_sort_histogram.cuh>
#include <cub/agent/agent_radix_sort_onesweep.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "daemon/ops/algorithms/kernels/gpu/clear.cuh"
#include "daemon/ops/algorithms/kernels/gpu/sort_traits.cuh"

namespace stfd::algorithms {

inline SortTask TaskOf(const Arguments& p) {
  const Word state_bytes = p.Constants<SortConstants>().state_rows * kSortStateRowBytes;
  return SortTask(p, kSortStatesOffset + 2 * state_bytes);
}

inline OrderedKey* Ordered(Key* keys) { return reinterpret_cast<OrderedKey*>(keys); }

// Counts the keys that have each value of each digit.
STFD_PASS(1, kDigitCountThreads) {
  using Policy =
      cub::AgentRadixSortHistogramPolicy<kDigitCountThreads, kDigitCountItems, 1, Key, kDigitBits>;
  using Agent = cub::detail::radix_sort::AgentRadixSortHistogram<Policy, false, OrderedKey,
                                                                 uint64_t, KeyOrder>;
  __shared__ Agent::TempStorage storage;
  const SortTask task = TaskOf(p);
  Agent(storage, p.Workspace<uint64_t>(), Ordered(task.input.keys), task.count, 0,
        kDigits * kDigitBits, task.order)
      .Process();
}

// Turns the counts into starts. A block has one digit.
STFD_PASS(2, kDigitValues) {
  using BlockScan = cub::BlockScan<uint64_t, kDigitValues, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ BlockScan::TempStorage storage;
  uint64_t& slot = p.Workspace<uint64_t>()[GridThread()];
  uint64_t start;
  BlockScan(storage).ExclusiveSum(slot, start);
  slot = start;
}

struct SweepShape {
  static constexpr int BLOCK_THREADS = kSweepThreads;
  static constexpr int ITEMS_PER_THREAD = SweepItems(sizeof(Key), kWithValues ? sizeof(Value) : 0);
};

// One sweep. It also clears the states of the next.
STFD_PASS(3, kSweepThreads) {
  using Moved = cuda::std::conditional_t<kWithValues, Value, cub::NullType>;
  using Policy =
      cub::AgentRadixSortOnesweepPolicy<0, 0, Key, 1, cub::RADIX_RANK_MATCH_EARLY_COUNTS_ANY,
                                        cub::BLOCK_SCAN_RAKING_MEMOIZE,
                                        cub::RADIX_SORT_STORE_DIRECT, kDigitBits, SweepShape>;
  using Agent = cub::detail::radix_sort::AgentRadixSortOnesweep<Policy, false, OrderedKey, Moved,
                                                                uint64_t, int, KeyOrder>;
  __shared__ Agent::TempStorage storage;
  const SortTask task = TaskOf(p);
  const auto states = [&](Word turn) {
    return p.Workspace<int>(kSortStatesOffset + turn * task.state_rows * kSortStateRowBytes);
  };
  const auto carries = [&](Word portion) {
    return p.Workspace<uint64_t>(kSortCarriesOffset) + (portion & 1) * kDigitValues;
  };
  if (threadIdx.x < kDigitValues) {
#pragma unroll 1
    for (Word row = blockIdx.x; row < task.state_rows; row += gridDim.x) {
      states(1 - task.turn)[row * kDigitValues + threadIdx.x] = 0;
    }
  }

  const Word first = task.portion * task.portion_items;
  const int items =
      task.count - first < task.portion_items ? task.count - first : task.portion_items;
  const uint64_t* starts = task.portion == 0 ? p.Workspace<uint64_t>() + task.digit * kDigitValues
                                             : carries(task.portion - 1);
  const Pairs from = task.Before(task.digit), to = task.After(task.digit);
  Agent(storage, states(task.turn) + kDigitValues, states(task.turn), carries(task.portion), starts,
        Ordered(to.keys), Ordered(from.keys + first), reinterpret_cast<Moved*>(to.values),
        reinterpret_cast<const Moved*>(from.values + first), items, task.digit * kDigitBits,
        kDigitBits, task.order)
      .Process();
}

// A whole sort of few keys, in one launch. A warp counts the keys that go before its own.
STFD_PASS(4, kBlockThreads) {
  using WarpReduce = cub::WarpReduce<int>;
  __shared__ WarpReduce::TempStorage storage[kBlockThreads / kWarpThreads];
  const SortTask task = TaskOf(p);
  const int own = GridThread() / kWarpThreads;
  if (own >= task.count) return;
  const auto rank_of = [&](int i) { return KeyOrder::Rank(task.order.Encode(task.input.keys[i])); };
  const Key own_rank = rank_of(own);
  int earlier = 0;
#pragma unroll 8
  for (int i = Lane(); i < int(task.count); i += kWarpThreads) {
    const Key rank = rank_of(i);
    earlier += rank < own_rank || (rank == own_rank && i < own);
  }
  const int place = WarpReduce(storage[Warp()]).Sum(earlier);
  if (Lane() != 0) return;
  task.output.keys[place] = task.input.keys[own];
  if (kWithValues) task.output.values[place] = task.input.values[own];
}

}  // namespace stfd::algorithms
