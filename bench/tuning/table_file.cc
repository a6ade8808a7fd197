#include "bench/tuning/table_file.h"

#include <cstdint>
#include <format>
#include <functional>
#include <map>
#include <tuple>

namespace stfd::tuning {

std::string TextOf(const algorithms::ScanTuning& tuning) {
  const bool vectorized = tuning.load == algorithms::LoadAlgorithm::kVectorized;
  return std::format("{{{}, {}, LoadAlgorithm::{}, {}}}", tuning.threads, tuning.items,
                     vectorized ? "kVectorized" : "kWarpTranspose", tuning.delay_ns);
}

std::string TableWith(std::span<const algorithms::ScanByKeyRow> measured) {
  // Falling, so that the fallback comes last.
  std::map<std::tuple<uint32_t, int, int>, algorithms::ScanTuning, std::greater<>> rows;
  for (const auto& table : {algorithms::ScanByKeyTable(), measured}) {
    for (const algorithms::ScanByKeyRow& row : table) {
      rows[{row.compute_capability, row.key_bytes, row.value_bytes}] = row.tuning;
    }
  }
  std::string text =
      "// Written by bench/tuning/tune_scan_by_key. The last row is the fallback, and is not "
      "measured.\n"
      "// {compute capability, key bytes, value bytes, {threads, items, load algorithm, delay in "
      "ns}}\n";
  for (const auto& [key, tuning] : rows) {
    const auto [compute_capability, key_bytes, value_bytes] = key;
    text += std::format("{{{}, {}, {}, {}}},\n", compute_capability, key_bytes, value_bytes,
                        TextOf(tuning));
  }
  return text;
}

}  // namespace stfd::tuning
