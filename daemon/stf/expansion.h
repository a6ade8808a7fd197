// Lowers any program: places its tasks, gives temporaries room, and infers transfers.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "daemon/ir/plan.h"
#include "daemon/stf/linked_program.h"
#include "daemon/stf/lowering.h"

namespace stfd {

// The Plan serves every Frame of the same signature. See MakeItinerary for `clusters`.
absl::StatusOr<Plan> Expand(const LinkedProgram& program, const Frame& frame,
                            const Signature& signature, std::span<const uint32_t> clusters,
                            const Fleet& fleet, CostLookup cost_of);

}  // namespace stfd
