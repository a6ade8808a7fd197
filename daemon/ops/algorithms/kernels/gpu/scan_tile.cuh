// Moves a tile between memory and registers, in which each thread has kItems neighbours. Needs
// kThreads, kItems and kLoadAlgorithm. A tile that is not `kWhole` has only `valid` items, and may
// have any alignment.
#pragma once

#include <cub/block/block_load.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_exchange.cuh>

#include "daemon/ops/algorithms/kernels/gpu/threads.cuh"
#include "daemon/ops/algorithms/kernels/gpu/vectors.cuh"

namespace stfd::algorithms {

constexpr int kTileItems = kThreads * kItems;
constexpr bool kTransposes = kLoadAlgorithm == LoadAlgorithm::kWarpTranspose;

template <class T>
using Exchange = cub::WarpExchange<T, kItems>;

template <class T>
__forceinline__ Exchange<T> ExchangeOfWarp(void* storage) {
  __syncwarp();  // The storage's last use may not be over.
  return Exchange<T>(*static_cast<Exchange<T>::TempStorage*>(storage));
}

inline void* StorageOfWarp() {
  __shared__ union {
    Exchange<Key>::TempStorage keys;
    Exchange<Value>::TempStorage values;
    Exchange<Result>::TempStorage results;
  } storage[kThreads / kWarpThreads];
  return &storage[Warp()];
}

// Loading is apart from arranging, so that the keys and the values are in flight together.
template <bool kWhole, class T>
__forceinline__ void LoadTile(const T* tile, int valid, T (&items)[kItems]) {
  if constexpr (kTransposes && kWhole) {
    cub::LoadDirectWarpStriped(threadIdx.x, tile, items);
  } else if constexpr (kTransposes) {
    cub::LoadDirectWarpStriped(threadIdx.x, tile, items, valid, T());
  } else if constexpr (kWhole) {
    LoadVectors(tile + threadIdx.x * kItems, items);
  } else {
    cub::LoadDirectBlocked(threadIdx.x, tile, items, valid, T());
  }
}

template <class T>
__forceinline__ void ArrangeLoaded(T (&items)[kItems]) {
  if constexpr (kTransposes) ExchangeOfWarp<T>(StorageOfWarp()).StripedToBlocked(items, items);
}

template <bool kWhole, class T>
__forceinline__ void StoreTile(T* tile, int valid, T (&items)[kItems]) {
  if constexpr (kTransposes) ExchangeOfWarp<T>(StorageOfWarp()).BlockedToStriped(items, items);
  if constexpr (kTransposes && kWhole) {
    cub::StoreDirectWarpStriped(threadIdx.x, tile, items);
  } else if constexpr (kTransposes) {
    cub::StoreDirectWarpStriped(threadIdx.x, tile, items, valid);
  } else if constexpr (kWhole) {
    StoreVectors(tile + threadIdx.x * kItems, items);
  } else {
    cub::StoreDirectBlocked(threadIdx.x, tile, items, valid);
  }
}

}  // namespace stfd::algorithms
