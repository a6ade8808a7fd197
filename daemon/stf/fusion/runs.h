// Cuts a program into runs of neighbouring tasks that could be fused, and each run into chains.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/stf/fusion/situation.h"
#include "daemon/stf/fusion/task_facts.h"

namespace stfd {

// What every step of fusion works from.
struct FusionInput {
  const LinkedProgram& program;
  const TaskFacts& facts;
  const Situation& situation;

  const Situation::OfView& ViewOf(uint32_t slot) const {
    return situation.views[program.slots[slot].at];
  }
  // Of the shape that a map, copy or fill runs over.
  const Slot& LeadOf(uint32_t task) const {
    const size_t lead = LeadingParameter(program, program.OperationOf(task));
    return program.slots[program.ArgumentsOf(program.tasks[task])[lead]];
  }
};

// Whether each index of the task has an element of its own of that argument.
inline bool IsElementwise(const Parameter& parameter, const Slot& slot, const Slot& lead) {
  return parameter.access != Access::kNone && !parameter.Reduces() && slot.rank == lead.rank;
}

// Tasks over one shape that a thread can run one after another for one index.
struct Chain {
  // The arguments of a kernel have 4 KiB.
  static constexpr uint32_t kMaxWords = 480;

  // False if one kernel cannot do both, and then it is unchanged.
  bool Absorb(const Chain& other);

  std::vector<uint32_t> tasks;  // Ascending.
  uint32_t shape = 0;
  // These three may count too much.
  uint32_t words = 0;
  uint32_t bound_arrays = 0;
  uint32_t source_bytes = 0;
  uint32_t costly_calls = 0;
  Place site = Situation::kAnyDevice;
  uint8_t elements_at_once = 0;  // Of its tasks that reduce; 0 if none does.
  bool names_site = false;
  bool contiguous = true;
  bool small = false;
  bool has_map = false;
  bool has_loop = false;
};

// Both callbacks come in program order. The chains of a run have no hazards with each other.
void FindRuns(const FusionInput& input, absl::FunctionRef<void(std::vector<Chain>)> run,
              absl::FunctionRef<void(uint32_t)> other_task);

}  // namespace stfd
