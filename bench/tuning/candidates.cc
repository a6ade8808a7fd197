#include "bench/tuning/candidates.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "daemon/ops/algorithms/generator.h"
#include "daemon/ops/algorithms/offline/compiler.h"

namespace stfd::tuning {
namespace {

using algorithms::LoadAlgorithm;
using algorithms::ScanTuning;

// Threads and items. An odd number of items is exchanged without bank conflicts.
constexpr auto kTransposedTiles = std::to_array<std::pair<int, int>>(
    {{128, 15}, {128, 23}, {256, 9}, {256, 19}, {256, 23}, {384, 15}, {512, 11}});
constexpr std::array kVectorizedThreads = {256, 512};
constexpr std::array kVectorizedBytes = {32, 64};  // Of a thread's keys or values.

DataType UnsignedOf(int bytes) {
  return bytes == 1   ? DataType::kUint8
         : bytes == 2 ? DataType::kUint16
         : bytes == 4 ? DataType::kUint32
                      : DataType::kUint64;
}

}  // namespace

algorithms::Variant Contest::Scan() const {
  return {.routine = {.kind = Routine::kScanByKey, .reduction = Reduction::kSum},
          .keys = UnsignedOf(key_bytes),
          .values = UnsignedOf(value_bytes),
          .result = UnsignedOf(value_bytes)};
}

Contest ContestFor(int key_bytes, int value_bytes) {
  Contest contest{key_bytes, value_bytes, {{algorithms::ScanByKeyTable().back().tuning}}};
  const auto add = [&](const ScanTuning& tuning) {
    if (tuning.Suits(key_bytes, value_bytes)) contest.candidates.push_back({tuning});
  };
  for (const auto& [threads, items] : kTransposedTiles) {
    add({threads, items, LoadAlgorithm::kWarpTranspose});
  }
  for (const int threads : kVectorizedThreads) {
    for (const int bytes : kVectorizedBytes) {
      add({threads, bytes / std::max({key_bytes, value_bytes, 2}), LoadAlgorithm::kVectorized});
    }
  }
  return contest;
}

void CompileAll(std::span<Contest> contests, uint32_t compute_capability, unsigned processes) {
  std::vector<std::string> sources;
  for (const Contest& contest : contests) {
    for (const Candidate& candidate : contest.candidates) {
      sources.push_back(algorithms::SourceOf(contest.Scan(), candidate.tuning));
    }
  }
  std::vector results = algorithms::CompileInParallel(sources, compute_capability, processes);
  auto result = results.begin();
  for (Contest& contest : contests) {
    for (Candidate& candidate : contest.candidates) {
      if (result->cubin.empty()) throw std::runtime_error("cannot compile: " + result->log);
      candidate.cubin = std::move(result++->cubin);
    }
  }
}

}  // namespace stfd::tuning
