// Turns a Plan's steps into nodes. The bindings have passed ChooseForms.
#pragma once

#include <cstdint>
#include <span>

#include "daemon/ir/node.h"
#include "daemon/ir/plan.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// All that the nodes of one launch are made from.
struct NodeSource {
  const LinkedProgram& program;
  const Plan& plan;
  const Frame& frame;
  std::span<const uint64_t> scalars;  // The value of each scalar slot, from word Slot::at on.
  const Arenas& arenas;

  Location Locate(const Operand& operand) const;
};

// `values` has a word for each argument that is passed by value, if the kernel has such.
Node MakeNode(const NodeSource& source, const Step& step, std::span<const uint64_t> values = {});

// Empty for a step that works on its task's bound views.
std::span<const Operand> OperandsOf(const Program& program, const Plan& plan, const Step& step);

// Of a client's kernel.
LaunchShape ShapeOf(const Program& program, const Frame& frame, const Operation& operation);

// The extents over which a map or parallel_for runs, which are not empty.
Geometry IndexSpaceOf(const Program& program, const Frame& frame, const Task& task);
// The extents of a parallel_for's box, which is not empty.
Geometry BoxOf(const Program& program, const Frame& frame, const Operation& operation);

}  // namespace stfd
