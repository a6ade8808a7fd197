// Checks each task against a launch's bindings, and decides what kind of node it becomes.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/stf/aliases.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// Whether the device can launch the kernel in that shape.
using LaunchCheck = absl::FunctionRef<absl::Status(const Kernel&, const LaunchShape&)>;

// One Form per task, as it would be on the views that are bound.
absl::StatusOr<std::vector<Form>> ChooseForms(const LinkedProgram& program, const Frame& frame,
                                              LaunchCheck check_launch);

bool SameElements(const View& a, const View& b);

// Whether the driver can do a fill of contiguous memory, without a kernel of ours.
bool CanBeFillNode(const Operation& fill, Place memory, DataType type);

// Refuses a task whose result would depend on the order of its threads, because a view that it
// writes overlaps another of its arguments.
absl::Status CheckArgumentOverlap(const Program& program, const Frame& frame,
                                  const Aliases& aliases, std::span<const Form> forms);

}  // namespace stfd
