#include "daemon/ops/algorithms/scan_tuning.h"

#include <array>

namespace stfd::algorithms {
namespace {

constexpr auto kScanByKeyTable = std::to_array<ScanByKeyRow>({
#include "daemon/ops/algorithms/scan_by_key_table.inc"
});

static_assert(std::ranges::all_of(kScanByKeyTable, [](const ScanByKeyRow& row) {
  return row.tuning.Suits(row.key_bytes, row.value_bytes);
}));
static_assert(kScanByKeyTable.back().compute_capability == 0 &&
              kScanByKeyTable.back().tuning.Suits(8, 8));

// Without keys every tile waits for those before it, so fewer and larger tiles are better.
constexpr ScanTuning kPlainScan{256, 23, LoadAlgorithm::kWarpTranspose, 200};
constexpr ScanTuning kPlainScanOf8Bytes{256, 19, LoadAlgorithm::kWarpTranspose, 200};
static_assert(kPlainScan.Suits(0, 4) && kPlainScanOf8Bytes.Suits(0, 8));

}  // namespace

std::span<const ScanByKeyRow> ScanByKeyTable() { return kScanByKeyTable; }

ScanTuning LookUp(std::span<const ScanByKeyRow> table, uint32_t compute_capability, int key_bytes,
                  int value_bytes) {
  const auto found = std::ranges::find_if(table, [&](const ScanByKeyRow& row) {
    return row.compute_capability == compute_capability && row.key_bytes == key_bytes &&
           row.value_bytes == value_bytes;
  });
  return (found == table.end() ? table.back() : *found).tuning;
}

ScanTuning TuningOf(const Variant& scan, uint32_t compute_capability) {
  const int value_bytes = std::max(BytesOf(scan.values), BytesOf(scan.result));
  if (scan.routine.kind == Routine::kScan)
    return value_bytes == 8 ? kPlainScanOf8Bytes : kPlainScan;
  return LookUp(kScanByKeyTable, compute_capability, BytesOf(scan.keys), value_bytes);
}

}  // namespace stfd::algorithms
