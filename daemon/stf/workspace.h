// The arenas of a Plan that is being made, and the steps that move data between places.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/stf/arena.h"
#include "daemon/stf/plan_builder.h"

namespace stfd {

// A part of an arena.
struct Block {
  Place place = 0;
  int64_t offset = 0;
  int64_t size = 0;
  uint32_t key = 0;
};

// Where some elements really are, and the key that orders the steps which touch them.
struct Site {
  Operand operand;
  uint32_t key = 0;

  static Site In(const Block& block, int64_t offset, const Geometry& geometry) {
    return {{Operand::kArena, block.place, block.offset + offset, geometry}, block.key};
  }
};

class Workspace {
 public:
  // Both outlive it. The first `status_bytes` of the host's arena are left alone.
  Workspace(PlanBuilder& builder, const Fleet& fleet, int64_t status_bytes);

  // For the steps that follow: the task that they serve, and the device that copies within the
  // host.
  void Serve(uint32_t task, Place device) {
    task_ = task;
    device_ = device;
  }

  // For a step with these ancestors. Empty if the device's quota has no room.
  std::optional<Block> Take(Place place, int64_t bytes, const NodeSet& ancestors);
  // The same, within the first `capacity` bytes of the arena.
  std::optional<Block> TakeBelow(Place place, int64_t capacity, int64_t bytes,
                                 const NodeSet& ancestors);
  int64_t SizeOf(Place place) const { return arenas_[place].size(); }
  // Host memory that no earlier step has used, and so none will use in a later round of a loop.
  Block TakeFreshOnHost(int64_t bytes);
  void Give(const Block& block);

  // Adds what the first step to touch a block must wait for: those that had its bytes before.
  void AwaitEarlierBlocks(std::vector<Touch>& touches);
  uint32_t AddOperands(std::span<const Operand> operands);

  // A copy between any two sites of one shape, which is not empty. `view` is that of the data if
  // the copy is inferred. `touches` are further ones.
  void Move(Site from, Site to, std::optional<uint32_t> view, std::span<const Touch> touches = {});

  uint64_t Effort() const;
  // Writes the arenas' sizes into the Plan.
  void Finish();

 private:
  Block Adopt(Place place, Arena::Range range);

  PlanBuilder& builder_;
  const Fleet& fleet_;
  std::array<Arena, kPlaces> arenas_;
  std::array<size_t, kPlaces> tidied_at_{};  // PlanBuilder::segments_closed() at the time.
  // Of the blocks that no step has touched yet.
  absl::flat_hash_map<uint32_t, Arena::Keys> untouched_;
  // By device, the keys that line up its large transfers from and to the host.
  std::array<std::array<uint32_t, 2>, kMaxDevices> links_{};
  uint32_t task_ = 0;
  Place device_ = 0;
};

}  // namespace stfd
