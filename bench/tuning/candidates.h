// The kernels among which the tuner chooses.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "daemon/ops/algorithms/scan_tuning.h"
#include "daemon/ops/algorithms/variant.h"

namespace stfd::tuning {

struct Candidate {
  algorithms::ScanTuning tuning;
  std::string cubin;
};

// The candidates for one row of the table. The first is the fallback.
struct Contest {
  int key_bytes = 0;
  int value_bytes = 0;
  std::vector<Candidate> candidates;

  // An inclusive sum of unsigned integers, whose result is exact.
  algorithms::Variant Scan() const;
};

Contest ContestFor(int key_bytes, int value_bytes);

// Fills in every cubin. Throws if one does not compile.
void CompileAll(std::span<Contest> contests, uint32_t compute_capability, unsigned processes);

}  // namespace stfd::tuning
