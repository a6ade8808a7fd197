// Which passes an algorithm takes for arrays of given shapes. Nothing else about the machine goes
// into the recipe of a reduction, because that fixes the order in which it adds.
#pragma once

#include <cstdint>
#include <span>

#include "daemon/ir/view.h"
#include "daemon/ops/algorithms/algorithms.h"
#include "daemon/ops/algorithms/scan_tuning.h"
#include "daemon/ops/algorithms/variant.h"

namespace stfd::algorithms {

// No memory holds a longer array, but a view with a stride of 0 can be one, and must be copied. Its
// recipe asks for a workspace that no arena has room for either.
inline constexpr int64_t kMaxItems = int64_t{1} << 40;
inline constexpr uint64_t kImpossibleBytes = uint64_t{1} << 56;

// `arrays` goes by parameter. A `compute_capability` of 0 stands for the host.
Recipe RecipeOf(const Variant& variant, std::span<const Geometry> arrays,
                uint32_t compute_capability);

// For a GPU, with another tuning than the table's.
Recipe RecipeOf(const Variant& scan, int64_t count, const ScanTuning& tuning);

}  // namespace stfd::algorithms
