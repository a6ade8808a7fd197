// Turns a library task into steps: copies of the arrays that its routine cannot use as they lie,
// the routine itself, and copies of the results back.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/ops/algorithms/algorithms.h"
#include "daemon/stf/itinerary.h"
#include "daemon/stf/library_shapes.h"
#include "daemon/stf/plan_builder.h"
#include "daemon/stf/replicas.h"
#include "daemon/stf/workspace.h"

namespace stfd {

class LibrarySteps {
 public:
  // All outlive it.
  LibrarySteps(const LinkedProgram& program, const Frame& frame, CostLookup cost_of,
               PlanBuilder& builder, Workspace& workspace, Replicas& replicas)
      : program_(program),
        frame_(frame),
        cost_of_(cost_of),
        builder_(builder),
        workspace_(workspace),
        replicas_(replicas) {}

  // Finds room for the job's copies and workspace. `sites` has one for each of its arrays.
  bool Reserve(const Job& job, std::span<const Site> sites, const NodeSet& ancestors);
  // After Reserve has succeeded.
  void Add(const Job& job, std::span<const Site> sites, std::span<const Touch> tokens,
           uint32_t check);

  // What Reserve asked for, if it got as far as this job.
  int64_t wanted_bytes(const Job& job) const { return &job == job_ ? wanted_bytes_ : 0; }
  size_t different_calls() const { return costs_.size(); }
  // Whether a call's cost was unknown, so that the Plan is good only for listing the calls.
  bool guessed() const { return guessed_; }

 private:
  bool NeedsCopy(const Job& job, size_t parameter, const Site& site) const;
  bool SharesElements(const Job& job, size_t written) const;
  uint64_t Choose(const Job& job, std::span<const Geometry> arrays,
                  std::span<const uint64_t> addresses);
  std::optional<Block> TakeBlock(Place place, int64_t bytes, const NodeSet& ancestors);
  void GiveBlocks();

  const LinkedProgram& program_;
  const Frame& frame_;
  CostLookup cost_of_;
  PlanBuilder& builder_;
  Workspace& workspace_;
  Replicas& replicas_;
  absl::flat_hash_map<LibraryCall, CallCost> costs_;
  bool guessed_ = false;
  std::array<int64_t, kPlaces> grown_{};  // What its blocks have added to each arena.

  // Of the current job.
  const Job* job_ = nullptr;
  std::vector<std::optional<Block>> blocks_;  // By parameter, then the workspace.
  Geometries arrays_;                         // As the routine gets them.
  Recipe recipe_;
  Plan::CallDetail call_;
  int64_t wanted_bytes_ = 0;
};

}  // namespace stfd
