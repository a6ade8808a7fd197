// Lowers a plain program whose data one device can address: each task becomes one node.
#pragma once

#include <vector>

#include "daemon/ir/plan.h"
#include "daemon/stf/aliases.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// All about a launch's bindings that decides its Plan.
struct Signature {
  std::vector<Form> forms;    // By task.
  std::vector<bool> empty;    // Of the views, by Slot::at.
  std::vector<bool> on_host;  // Likewise.
  Aliases aliases;            // Likewise.
  Place device = 0;           // Where a task runs if nothing speaks for another.
  bool cut = false;           // Only for Lower. See cutting.h.
  // Only for Expand: the sizes, the quotas, and how the views lie relative to each other.
  std::vector<int64_t> geometry;

  bool operator==(const Signature&) const = default;
};

// Takes time linear in the size of the program.
Plan Lower(const LinkedProgram& program, const Signature& signature);

}  // namespace stfd
