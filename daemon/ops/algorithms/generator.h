// Writes an algorithm's source: the prelude, a few definitions that choose types and operators, the
// kernel files, and the client's text. Variants that need the same code get the same source.
#pragma once

#include <cstdint>
#include <string>

#include "daemon/ops/algorithms/scan_tuning.h"
#include "daemon/ops/algorithms/variant.h"

namespace stfd::algorithms {

// A `compute_capability` of 0 stands for the host.
std::string SourceOf(const Variant& variant, uint32_t compute_capability);

// For a GPU, with another tuning than the table's.
std::string SourceOf(const Variant& scan, const ScanTuning& tuning);

}  // namespace stfd::algorithms
