#pragma once

#include <vector>

#include "daemon/stf/aliases.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// All about a launch's bindings that decides its Plan.
struct Signature {
  std::vector<Form> forms;  // By task.
  std::vector<bool> empty;  // Of the views, by Slot::at.
  Aliases aliases;          // Likewise.

  bool operator==(const Signature&) const = default;
};

// Infers the dependencies between tasks. Takes time linear in the size of the program.
Plan Lower(const LinkedProgram& program, const Signature& signature);

}  // namespace stfd
