// Keeps track of the copies of data that live in arenas, and adds the transfers that keep them
// right. Two rules hold between jobs: every replica is current, and those that are newer than their
// home (dirty) do not overlap. A temporary's home is in the host's arena, and is made only if
// needed.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "daemon/stf/itinerary.h"
#include "daemon/stf/workspace.h"

namespace stfd {

class Replicas {
 public:
  // All outlive it.
  Replicas(const Frame& frame, const Itinerary& itinerary, const OverlapIndex& overlaps,
           Workspace& workspace);

  // Whether a task at the use's place can work on the datum's home.
  bool UsesHome(const Use& use) const;
  // What a replica for it takes.
  int64_t BytesFor(const Use& use) const;

  // Makes the datum available at the place, until Release. Empty if there is no room. With `own`
  // it is never a part of a larger replica.
  std::optional<Site> Acquire(const Use& use, const NodeSet& ancestors, bool own = false);
  // Where it is current, without moving it to a place. Acquire may end that.
  Site Peek(uint32_t datum);
  // Room for something else, made by evicting if need be.
  std::optional<Block> Reserve(Place place, int64_t bytes, const NodeSet& ancestors);
  // Ends all acquisitions. If they were `used`, what was written now exists only where it was.
  void Release(bool used);

  // These leave alone the replicas from outside the current loop.
  void WriteBack(uint32_t datum);
  void EvictOverlapping(uint32_t datum);
  void EvictAll();
  // No later job uses it, nor anything that overlaps it.
  void Retire(uint32_t datum);

  // Every round must find things as the first did. So a body can change no replica that was there
  // before, except by writing one that is dirty already, and all that it makes ends with it.
  void EnterLoop() { scopes_.emplace_back(); }
  void LeaveLoop();

  // How many replicas have been looked at, which bounds the time taken.
  uint64_t effort() const { return effort_; }

 private:
  struct Replica {
    uint32_t id = 0;
    uint32_t group = 0;
    Datum datum;  // Of one axis, if it is dense.
    Block block;
    int64_t padding = 0;  // Gives it the alignment of its home.
    bool packed = false;  // Or else it has the strides of its home.
    bool dirty = false;
    bool acquired = false;
    size_t scope = 0;
    uint32_t own_next_job = kNever;
    uint32_t next_job = kNever;  // Also counting a part of it.
    uint64_t used_at = 0;
  };
  struct NeededLater {
    bool operator()(const Replica* a, const Replica* b) const {
      return std::tie(b->next_job, a->used_at, a->id) < std::tie(a->next_job, b->used_at, b->id);
    }
  };
  // By place, the replicas that are not acquired, in the order in which to evict them.
  using Scope = std::array<std::set<Replica*, NeededLater>, kPlaces>;
  struct Acquisition {
    uint32_t datum = 0;
    Replica* replica = nullptr;  // Null for the home.
    bool written = false;
  };
  using List = absl::InlinedVector<Replica*, 2>;

  bool IsTemporary(const Datum& datum) const;
  bool IsCurrent(const Replica& replica) const { return replica.scope + 1 == scopes_.size(); }
  Replica Shape(const Use& use) const;
  Site SiteIn(const Replica& replica, const Datum& datum) const;
  Site HomeOf(const Datum& datum, uint32_t group);
  List Overlapping(uint32_t datum);
  Replica* Find(const Use& use, bool own);
  Replica* Make(const Use& use, const NodeSet& ancestors);
  void Fetch(const Replica& replica, uint32_t datum);
  void Flush(Replica& replica);
  void Drop(Replica& replica);
  void Evict(Replica& replica);

  const Frame& frame_;
  const Itinerary& itinerary_;
  const OverlapIndex& overlaps_;
  Workspace& workspace_;
  std::deque<Replica> replicas_;  // By id; also those that were dropped.
  size_t live_ = 0;
  std::vector<List> by_group_;
  std::map<std::tuple<Place, int64_t, uint32_t>, Replica*> dense_;  // By (place, first byte, id).
  absl::flat_hash_map<uint32_t, Block> homes_;                      // Of temporaries, by view.
  std::vector<Scope> scopes_;
  std::vector<Acquisition> acquisitions_;
  uint64_t clock_ = 0;
  uint64_t effort_ = 0;
};

}  // namespace stfd
