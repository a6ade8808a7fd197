// How a GPU scans: the shape of a tile, and how it is loaded.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "daemon/ops/algorithms/kernels/contract.h"
#include "daemon/ops/algorithms/variant.h"

namespace stfd::algorithms {

// So that the longest array's tiles fit in a grid.
inline constexpr int kLeastTileItems = 1024;

struct ScanTuning {
  int threads = 0;
  int items = 0;  // Of each thread.
  LoadAlgorithm load = LoadAlgorithm::kWarpTranspose;
  int delay_ns = 0;  // Between two looks at the tiles before. It is not part of the source.

  bool operator==(const ScanTuning&) const = default;

  constexpr int TileItems() const { return threads * items; }

  // Whether the kernel compiles with it.
  constexpr bool Suits(int key_bytes, int value_bytes) const {
    constexpr int kExchangeBytes = 47 << 10;  // Of the 48 KiB that a kernel may declare.
    const int padded_items = TileItems() + TileItems() / kWarpThreads;
    return threads % kWarpThreads == 0 && threads < 1024 && items <= 32 &&
           TileItems() >= kLeastTileItems &&
           (load == LoadAlgorithm::kVectorized
                ? items % 4 == 0
                : padded_items * std::max(key_bytes, value_bytes) <= kExchangeBytes);
  }
};

// In the last row of a table, the fallback, the first three fields are 0.
struct ScanByKeyRow {
  uint32_t compute_capability = 0;
  int key_bytes = 0;
  int value_bytes = 0;
  ScanTuning tuning;
};

// The rows of scan_by_key_table.inc.
std::span<const ScanByKeyRow> ScanByKeyTable();

ScanTuning LookUp(std::span<const ScanByKeyRow> table, uint32_t compute_capability, int key_bytes,
                  int value_bytes);

// For a scan, by key or not.
ScanTuning TuningOf(const Variant& scan, uint32_t compute_capability);

}  // namespace stfd::algorithms
