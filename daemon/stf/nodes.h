// Turns a Plan's recipes into nodes. The bindings have passed ChooseForms.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "daemon/stf/linked_program.h"

namespace stfd {

// `scalars` holds the value of each scalar slot, from word Slot::at on.
Node MakeNode(const LinkedProgram& program, const Plan::Recipe& recipe, const Frame& frame,
              std::span<const uint64_t> scalars);

// Of a client's kernel.
LaunchShape ShapeOf(const Program& program, const Frame& frame, const Operation& operation);

}  // namespace stfd
