// Checks a graph that has calls, and works out how large it will be, in time linear in its size.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "stfd/v1/graph.pb.h"

namespace stfd {

// What inlining makes, or has to walk through.
struct InliningCost {
  uint64_t tasks = 0;
  uint64_t slots = 0;
  uint64_t arguments = 0;  // With uses of tokens.
  uint64_t calls = 0;
  uint64_t call_arguments = 0;
  uint64_t operation_bytes = 0;
  uint64_t operation_entries =
      0;  // Parameters, places and sizes: small on the wire, not in memory.

  static InliningCost Of(const v1::Operation& operation);
  // Fails if the sum passes a limit. So none overflows.
  absl::Status Add(const InliningCost& more);
};

struct Outline {
  struct Axis {
    uint32_t slot = 0;
    uint32_t axis = 0;

    bool operator==(const Axis&) const = default;
  };

  // Where a size without a formula first appears in the shape of a data slot.
  absl::flat_hash_map<uint32_t, Axis> source_of_size;
  std::vector<uint32_t> required_slots;  // Those that a call must list.
  uint32_t sized_axes = 0;               // Of data slots: those that do not take any extent.
  // Of its tasks and calls, without its own slots and the operations that all calls share.
  InliningCost cost;
};

// One per subgraph. After this, every index in the graph's slots, tasks and used operations is
// valid.
absl::StatusOr<std::vector<Outline>> OutlineSubgraphs(const v1::GraphDef& graph);

// Null unless it is data or a temporary.
const v1::DataSlot* ArrayIn(const v1::Slot& slot);

// Those of its sizes that name a slot.
using SlotSizes = absl::InlinedVector<const v1::Size*, 8>;
SlotSizes SlotSizesOf(const v1::Slot& slot);
SlotSizes SlotSizesOf(const v1::Operation& operation);

}  // namespace stfd
