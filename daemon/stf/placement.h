// Decides where the tasks run that name no place.
#pragma once

#include <vector>

#include "daemon/stf/linked_program.h"
#include "daemon/stf/lowering.h"

namespace stfd {

// The device that holds most of the bytes that the graph uses; or else `fallback`.
Place MainDevice(const Program& program, const Frame& frame, Place fallback);

// By task: its own place, the first of them if it is split, or the device to which the fewest bytes
// would have to move. Among near ties, a task that brings in much goes to the least loaded.
std::vector<Place> ChoosePlaces(const LinkedProgram& program, const Frame& frame,
                                const Signature& signature);

}  // namespace stfd
