#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/stf/cutting.h"
#include "daemon/stf/forms.h"
#include "daemon/stf/fusion/rewriting.h"
#include "daemon/stf/hazards.h"
#include "daemon/stf/linked_program.h"
#include "daemon/stf/lowering.h"

namespace stfd {

class Planner;

// Everything that follows from a launch's views and sizes. Immutable, and shared by the launches
// that bind the same ones.
struct Layout {
  Frame frame;
  std::shared_ptr<const Plan> plan;
  Footprint footprint;
  double bulk = 0;    // Its elements and sizes, added up: a hint of how long it runs.
  bool wide = false;  // Whether some task is likely to fill a device.
  // That of the rewritten program, if `plan` is of one.
  std::shared_ptr<const Planner> rewritten;
  // The key that `plan` would have unfused and uncut, if that is another and may be pinned.
  std::optional<uint64_t> original_key;
  uint32_t generation = 0;  // See Planner::generation.
  bool awaits_kernels = false;
  bool cut = false;  // PatchingHabit::cuts at the time.
};

// Makes the Layouts of one program, and remembers the Plans of recent signatures. Thread-safe.
class Planner {
 public:
  // `modules` keeps the program's kernels alive.
  Planner(LinkedProgram program, std::vector<std::shared_ptr<const void>> modules);

  const LinkedProgram& program() const { return program_; }

  // `views` and `bound_sizes` go by Slot::at. The views of temporaries are made here. It fails
  // if `cost_of` does not know a call, but only after it has asked about the others.
  absl::StatusOr<std::shared_ptr<const Layout>> Resolve(
      std::vector<View> views, std::vector<std::optional<int64_t>> bound_sizes, const Fleet& fleet,
      LaunchCheck check_launch, CostLookup cost_of);

  // Grows whenever Resolve may have a better Layout to give. While it is 0, nothing is rewritten.
  uint32_t generation() const { return generation_.load(std::memory_order_acquire); }
  bool IsCurrent(const Layout& layout) const {
    return layout.generation == generation() && layout.cut == habit.cuts();
  }
  bool CanGain() const { return !facts_.empty(); }
  // To begin rewriting, and after kernels have been delivered.
  void Reconsider() { ++generation_; }
  FusedKernels& fused_kernels() { return fused_kernels_; }

  // The largest Layout::bulk that has run briefly since one ran long. The engine's thread keeps it.
  mutable double brief_bulk = -1;
  mutable uint64_t launches = 0;          // Likewise.
  std::optional<Instant> order_again_at;  // Likewise. Of fused kernels that have been put back.
  mutable PatchingHabit habit;

 private:
  struct Known {
    Signature signature;
    std::weak_ptr<const Plan> plan;
    std::shared_ptr<const Plan> kept;  // If null, it lasts only while a Layout has it.
  };

  struct Variant {
    Situation situation;
    std::shared_ptr<Planner> planner;  // Null if the program runs as it is.
    bool awaits_kernels = false;
    uint32_t generation = 0;
  };
  // What a Frame means for this program.
  struct Analysis {
    Signature signature;
    std::vector<UsedRegion> regions;
    bool plain = false;
  };

  absl::StatusOr<Analysis> Analyse(const Frame& frame, Place least_busy,
                                   LaunchCheck check_launch) const;
  // False if the launch is to run the program as it is.
  bool PlanRewritten(Layout& layout, const Signature& signature, const Fleet& fleet,
                     LaunchCheck check_launch, CostLookup cost_of);
  std::shared_ptr<const Variant> VariantFor(Situation situation, uint32_t generation);
  absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(const Frame& frame, Analysis analysis,
                                                       Fleet fleet, CostLookup cost_of);
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(
      Signature signature, absl::FunctionRef<absl::StatusOr<Plan>(const Signature&)> lower);

  const LinkedProgram program_;
  const std::vector<std::shared_ptr<const void>> modules_;
  const TaskFacts facts_;
  FusedKernels fused_kernels_;
  std::atomic<uint32_t> generation_ = 0;

  std::mutex mutex_;
  // Both have the most recent first.
  std::vector<Known> plans_;
  std::vector<std::shared_ptr<const Variant>> variants_;
};

}  // namespace stfd
