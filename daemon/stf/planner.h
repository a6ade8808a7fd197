#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/stf/forms.h"
#include "daemon/stf/hazards.h"
#include "daemon/stf/linked_program.h"
#include "daemon/stf/lowering.h"

namespace stfd {

// Everything that follows from a launch's views and sizes. Immutable, and shared by the launches
// that bind the same ones.
struct Layout {
  Frame frame;
  std::shared_ptr<const Plan> plan;
  Footprint footprint;
  double bulk = 0;    // Its elements and sizes, added up: a hint of how long it runs.
  bool wide = false;  // Whether some task is likely to fill a device.
};

// Makes the Layouts of one program, and remembers the Plans of recent signatures. Thread-safe.
class Planner {
 public:
  // `modules` keeps the program's kernels alive.
  Planner(LinkedProgram program, std::vector<std::shared_ptr<const void>> modules)
      : program_(std::move(program)), modules_(std::move(modules)) {}

  const LinkedProgram& program() const { return program_; }

  // `views` and `bound_sizes` go by Slot::at. The views of temporaries are made here. It fails
  // if `cost_of` does not know a call, but only after it has asked about the others.
  absl::StatusOr<std::shared_ptr<const Layout>> Resolve(
      std::vector<View> views, std::vector<std::optional<int64_t>> bound_sizes, Fleet fleet,
      LaunchCheck check_launch, CostLookup cost_of);

  // The largest Layout::bulk that has run briefly since one ran long. The engine's thread keeps it.
  mutable double brief_bulk = -1;
  mutable uint64_t launches = 0;  // Likewise.

 private:
  struct Known {
    Signature signature;
    std::weak_ptr<const Plan> plan;
    std::shared_ptr<const Plan> kept;  // If null, it lasts only while a Layout has it.
  };

  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(
      Signature signature, absl::FunctionRef<absl::StatusOr<Plan>(const Signature&)> lower);

  const LinkedProgram program_;
  const std::vector<std::shared_ptr<const void>> modules_;
  std::mutex mutex_;
  std::vector<Known> plans_;  // Most recent first.
};

}  // namespace stfd
