// The text of daemon/ops/algorithms/scan_by_key_table.inc.
#pragma once

#include <span>
#include <string>

#include "daemon/ops/algorithms/scan_tuning.h"

namespace stfd::tuning {

std::string TextOf(const algorithms::ScanTuning& tuning);

// The table that this program was built with, with these rows replaced or added.
std::string TableWith(std::span<const algorithms::ScanByKeyRow> measured);

}  // namespace stfd::tuning
