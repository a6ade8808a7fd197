#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/ir/node.h"
#include "daemon/ir/types.h"
#include "daemon/ir/view.h"

namespace stfd {

// What kind of node a task, or a part of its work, becomes.
enum class Form : uint8_t {
  kNothing,  // It has no elements.
  kUserKernel,
  kFlatKernel,
  kIndexedKernel,
  kCombineKernel,  // Ends a reduction.
  kPassKernel,     // A part of an algorithm.
  kFill,
  kCopy,
  kStridedCopy,
  kEmpty,
  kLoop,
  kLibrary,
};

constexpr bool IsKernel(Form form) { return form >= Form::kUserKernel && form < Form::kFill; }

// All about a Plan that a patch cannot change. Plans with equal keys can share an executable.
struct PlanKey {
  uint64_t hash = 0;
  std::vector<uint64_t> words;

  bool operator==(const PlanKey&) const = default;
};

// Elements that a node touches: near those of a bound view, or in the arena of a place.
struct Operand {
  static constexpr uint32_t kArena = ~0U;

  uint32_t view = kArena;  // By Slot::at.
  Place place = 0;
  int64_t offset_bytes = 0;  // From the view's address, or from the arena's.
  Geometry geometry;
};

// Indices along the first axis: first, first + step, ...
struct Rows {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// With the bindings, all that is needed to make a node.
struct Step {
  static constexpr uint32_t kNone = ~0U;

  uint32_t task = 0;
  Form form = Form::kNothing;
  Place place = 0;
  bool inferred = false;    // A copy that no task asked for.
  bool accumulate = false;  // Of a combine.
  // Into Plan::operands: one for each array of the task, then a library task's workspace; a copy's
  // source and destination; or a combine's partial results and result. With kNone it works on the
  // task's bound views.
  uint32_t first_operand = kNone;
  // Of a kernel that reports, an index in Plan::checks. Of a combine its parameter. Of a pass, a
  // library call or a loop, an index in Plan::passes, calls or loops.
  uint32_t detail = kNone;
};

// A Program lowered to nodes and edges, for all bindings of one signature. Immutable.
struct Plan {
  // A task, or a piece of one, that can leave a Violation.
  struct Check {
    uint32_t task = 0;
    std::optional<Rows> rows;  // Of a piece's box.
  };
  // `check` is an index in `checks`, if the task reports.
  struct PassDetail {
    Pass pass;
    uint32_t check = Step::kNone;
  };
  struct CallDetail {
    LibraryCall call;
    uint32_t driver_nodes = 1;
    uint32_t check = Step::kNone;
  };

  // One per loop of the program, also for those that never run.
  struct Loop {
    uint32_t task = 0;
    uint32_t body_nodes = 0;  // If it is a node.
    bool driven = false;      // It is a Stage instead.
    std::optional<Operand> condition;
    int64_t counter_offset = 0;  // In its device's arena.
  };

  // What is launched as one graph.
  struct Segment {
    uint32_t first_node = 0;
    Topology topology;
    // It is one kernel that takes the value of an array, so it is made anew each time.
    bool needs_values = false;
  };

  // A segment, or a loop that the engine drives around the `body` stages that follow.
  struct Stage {
    bool is_loop = false;
    uint32_t index = 0;
    uint32_t body = 0;
  };

  std::vector<Step> nodes;
  std::vector<Operand> operands;
  std::vector<PassDetail> passes;
  std::vector<CallDetail> calls;
  std::vector<Loop> loops;
  std::vector<Check> checks;
  std::vector<Segment> segments;
  std::vector<Stage> stages;  // They run one after another.

  std::shared_ptr<const PlanKey> key;
  Place device = 0;  // Whose cache and queues it uses.
  uint32_t device_mask = 0;
  bool has_host_nodes = false;
  bool has_only_kernels = true;
  bool driven = false;          // The engine must wait for the device in the middle of it.
  uint32_t edges = 0;           // With one between neighbouring segments.
  uint64_t argument_bytes = 0;  // Of all kernel nodes.
  uint32_t transfers = 0;
  uint64_t transferred_bytes = 0;
  uint64_t used_arena_bytes = 0;                // In all places.
  std::array<uint64_t, kPlaces> arena_bytes{};  // Rounded up, so that near sizes share a key.
  uint64_t total_arena_bytes = 0;

  // The nodes that a slot's value goes into: users[user_starts[slot] .. user_starts[slot + 1]].
  std::vector<uint32_t> user_starts;
  std::vector<uint32_t> users;

  std::span<const uint32_t> UsersOf(uint32_t slot) const {
    return {users.data() + user_starts[slot], user_starts[slot + 1] - user_starts[slot]};
  }

  // Its nodes and the engine talk through the start of the host's arena: a word that cancels
  // loops, then a LoopTally per loop, then a Violation per check.
  static constexpr uint64_t kRecordBytes = 16;
  uint64_t StatusBytes() const {
    const size_t records = loops.size() + checks.size();
    return records == 0 ? 0 : kRecordBytes * (1 + records);
  }
  static uint64_t TallyOffset(size_t loop) { return kRecordBytes * (1 + loop); }
  uint64_t ViolationOffset(size_t check) const { return TallyOffset(loops.size() + check); }
};

// Where the arenas of one executable or launch are.
using Arenas = std::array<Location, kPlaces>;

}  // namespace stfd
