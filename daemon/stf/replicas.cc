#include "daemon/stf/replicas.h"

#include <algorithm>
#include <utility>

#include "daemon/stf/copies.h"

namespace stfd {

Replicas::Replicas(const Frame& frame, const Itinerary& itinerary, const OverlapIndex& overlaps,
                   Workspace& workspace)
    : frame_(frame),
      itinerary_(itinerary),
      overlaps_(overlaps),
      workspace_(workspace),
      by_group_(itinerary.data.size()),
      scopes_(1) {}

bool Replicas::IsTemporary(const Datum& datum) const {
  return frame_.views[datum.view].memory == MemoryKind::kTemporary;
}

bool Replicas::UsesHome(const Use& use) const {
  const Datum& datum = itinerary_.data[use.datum];
  const View& view = frame_.views[datum.view];
  return use.place == view.home || view.memory == MemoryKind::kHostMapped || datum.region.Empty();
}

// All but its block, of which it has only the size.
Replicas::Replica Replicas::Shape(const Use& use) const {
  Replica replica{.group = itinerary_.aliases.group[use.datum],
                  .datum = itinerary_.data[use.datum]};
  Datum& datum = replica.datum;
  const int64_t span = datum.region.end - datum.region.begin;
  replica.packed = !datum.Dense() && !use.keeps_strides && PackedBytes(datum.geometry) < span;
  constexpr int64_t kWidestLoad = 16;
  replica.padding = replica.packed ? 0 : datum.region.begin % kWidestLoad;
  replica.block.size = replica.packed ? PackedBytes(datum.geometry) : replica.padding + span;
  if (datum.Dense()) {
    const DataType type = datum.geometry.type;
    datum.offset_bytes =
        datum.region.begin - static_cast<int64_t>(frame_.views[datum.view].identity);
    datum.geometry = {type, 1, {span / InfoOf(type).bytes}, {1}};
  }
  return replica;
}

int64_t Replicas::BytesFor(const Use& use) const {
  return use.place == Use::kAnywhere || UsesHome(use) ? 0 : Arena::Padded(Shape(use).block.size);
}

Site Replicas::SiteIn(const Replica& replica, const Datum& datum) const {
  if (replica.packed) return Site::In(replica.block, 0, Packed(datum.geometry));
  const int64_t identity =
      static_cast<int64_t>(frame_.views[datum.view].identity) + datum.offset_bytes;
  return Site::In(replica.block, replica.padding + identity - replica.datum.region.begin,
                  datum.geometry);
}

Site Replicas::HomeOf(const Datum& datum, uint32_t group) {
  const View& view = frame_.views[datum.view];
  if (!IsTemporary(datum) || datum.region.Empty()) {
    return {{datum.view, view.home, datum.offset_bytes, datum.geometry}, group};
  }
  const auto [home, added] = homes_.try_emplace(datum.view);
  if (added) {
    const int64_t bytes = PackedBytes(view.geometry);
    home->second =
        scopes_.size() > 1 ? workspace_.TakeFreshOnHost(bytes) : *workspace_.Take(kHost, bytes, {});
  }
  return Site::In(home->second, datum.offset_bytes, datum.geometry);
}

// Leaves out some of which neither is ever written.
Replicas::List Replicas::Overlapping(uint32_t datum) {
  List found;
  if (live_ == 0) return found;
  const auto look_at = [&](uint32_t group) {
    effort_ += 1 + by_group_[group].size();
    for (Replica* replica : by_group_[group]) {
      if (Overlap(replica->datum.region, itinerary_.data[datum].region)) found.push_back(replica);
    }
  };
  const uint32_t group = itinerary_.aliases.group[datum];
  look_at(group);
  for (const auto& pair : overlaps_.Of(group)) look_at(pair.second);
  return found;
}

Replicas::Replica* Replicas::Find(const Use& use, bool own) {
  const Datum& datum = itinerary_.data[use.datum];
  const List& group = by_group_[itinerary_.aliases.group[use.datum]];
  effort_ += group.size();
  for (Replica* replica : group) {
    if (replica->block.place == use.place && replica->datum.Matches(datum) &&
        !(replica->packed && use.keeps_strides)) {
      return replica;
    }
  }
  if (own) return nullptr;
  constexpr int kCandidates = 8;  // Missing one only costs a transfer.
  auto next = dense_.upper_bound({use.place, datum.region.begin, kNever});
  for (int i = 0; i < kCandidates && next != dense_.begin(); ++i) {
    Replica* replica = (--next)->second;
    if (replica->block.place == use.place && replica->datum.Contains(datum)) return replica;
  }
  return nullptr;
}

std::optional<Site> Replicas::Acquire(const Use& use, const NodeSet& ancestors, bool own) {
  const Datum& datum = itinerary_.data[use.datum];
  const bool written = Writes(use.access);
  Replica* replica = nullptr;
  if (!UsesHome(use)) {
    replica = Find(use, own || written);
    if (replica == nullptr) replica = Make(use, ancestors);
    if (replica == nullptr) return std::nullopt;
    if (!std::exchange(replica->acquired, true)) scopes_[replica->scope][use.place].erase(replica);
    if (replica->datum.Matches(datum)) replica->own_next_job = use.next_job;
    replica->next_job = std::min(replica->own_next_job, use.next_job);
    replica->used_at = ++clock_;
  }
  // The home must get what is to be read there, and what a write would leave of a dirty replica.
  if (replica == nullptr || written) {
    const bool reads_home = replica == nullptr && Reads(use.access);
    for (Replica* other : Overlapping(use.datum)) {
      if (reads_home || !datum.Contains(other->datum)) Flush(*other);
    }
  }
  acquisitions_.push_back({use.datum, replica, written});
  return replica != nullptr ? SiteIn(*replica, datum)
                            : HomeOf(datum, itinerary_.aliases.group[use.datum]);
}

Replicas::Replica* Replicas::Make(const Use& use, const NodeSet& ancestors) {
  Replica shape = Shape(use);
  // A transfer comes before the step whose ancestors these are.
  const std::optional<Block> block =
      Reserve(use.place, shape.block.size, Reads(use.access) ? NodeSet() : ancestors);
  if (!block) return nullptr;
  shape.id = replicas_.size();
  shape.block = *block;
  shape.scope = scopes_.size() - 1;
  Replica& replica = replicas_.emplace_back(shape);
  if (Reads(use.access)) Fetch(replica, use.datum);
  ++live_;
  by_group_[replica.group].push_back(&replica);
  if (replica.datum.Dense()) dense_[{use.place, replica.datum.region.begin, replica.id}] = &replica;
  return &replica;
}

void Replicas::Fetch(const Replica& replica, uint32_t datum) {
  const Datum& wanted = replica.datum;
  const Site target = SiteIn(replica, wanted);
  List dirty = Overlapping(datum);
  dirty.erase(std::ranges::remove(dirty, false, &Replica::dirty).begin(), dirty.end());
  int64_t covered_bytes = 0;
  for (const Replica* source : dirty) {
    if (source->packed ? source->datum.Matches(wanted) : source->datum.Contains(wanted)) {
      return workspace_.Move(SiteIn(*source, wanted), target, wanted.view);
    }
    if (wanted.Dense() && wanted.Contains(source->datum))
      covered_bytes += PackedBytes(source->datum.geometry);
  }
  // The pieces that a split task left.
  if (wanted.Dense() && covered_bytes == wanted.region.run_bytes) {
    for (const Replica* piece : dirty) {
      if (!wanted.Contains(piece->datum)) continue;
      workspace_.Move(SiteIn(*piece, piece->datum), SiteIn(replica, piece->datum), wanted.view);
    }
    return;
  }
  for (Replica* source : dirty) Flush(*source);
  if (IsTemporary(wanted) && !homes_.contains(wanted.view)) return;  // Nothing was written yet.
  workspace_.Move(HomeOf(wanted, replica.group), target, wanted.view);
}

Site Replicas::Peek(uint32_t datum) {
  const Datum& wanted = itinerary_.data[datum];
  for (Replica* replica : Overlapping(datum)) {
    if (replica->dirty && !replica->packed && replica->datum.Contains(wanted))
      return SiteIn(*replica, wanted);
    Flush(*replica);
  }
  return HomeOf(wanted, itinerary_.aliases.group[datum]);
}

std::optional<Block> Replicas::Reserve(Place place, int64_t bytes, const NodeSet& ancestors) {
  // Evicting adds steps, and may so begin a segment in which the ancestors mean nothing. That can
  // only cost an edge.
  const auto& victims = scopes_.back()[place];
  for (size_t evicted = 0;;) {
    if (std::optional<Block> block = workspace_.Take(place, bytes, ancestors)) return block;
    if (victims.empty()) return std::nullopt;
    // Ever more at once, because each search looks at all that is free.
    for (const size_t goal = evicted + 1 + evicted / 8; evicted < goal && !victims.empty();
         ++evicted) {
      Evict(**victims.begin());
    }
  }
}

void Replicas::Release(bool used) {
  for (const Acquisition& acquisition : acquisitions_) {
    Replica* replica = acquisition.replica;
    if (replica == nullptr || !std::exchange(replica->acquired, false)) continue;
    scopes_[replica->scope][replica->block.place].insert(replica);
  }
  if (used) {
    for (const Acquisition& acquisition : acquisitions_) {
      if (acquisition.written && acquisition.replica != nullptr)
        acquisition.replica->acquired = true;
    }
    for (const Acquisition& acquisition : acquisitions_) {
      if (!acquisition.written) continue;
      for (Replica* other : Overlapping(acquisition.datum)) {
        if (!other->acquired) Drop(*other);
      }
    }
    for (const Acquisition& acquisition : acquisitions_) {
      if (!acquisition.written || acquisition.replica == nullptr) continue;
      acquisition.replica->dirty = true;
      acquisition.replica->acquired = false;
    }
  }
  acquisitions_.clear();
}

void Replicas::Flush(Replica& replica) {
  if (!replica.dirty) return;
  workspace_.Move(SiteIn(replica, replica.datum), HomeOf(replica.datum, replica.group),
                  replica.datum.view);
  // A loop may have no round, so what it does cannot be counted on outside it.
  replica.dirty = !IsCurrent(replica);
}

void Replicas::Drop(Replica& replica) {
  scopes_[replica.scope][replica.block.place].erase(&replica);
  dense_.erase({replica.block.place, replica.datum.region.begin, replica.id});
  List& group = by_group_[replica.group];
  effort_ += group.size();
  group.erase(std::ranges::find(group, &replica));
  workspace_.Give(replica.block);
  --live_;
}

void Replicas::Evict(Replica& replica) {
  Flush(replica);
  Drop(replica);
}

void Replicas::WriteBack(uint32_t datum) {
  if (IsTemporary(itinerary_.data[datum])) return;
  for (Replica* replica : by_group_[itinerary_.aliases.group[datum]]) {
    if (IsCurrent(*replica)) Flush(*replica);
  }
}

void Replicas::EvictOverlapping(uint32_t datum) {
  for (Replica* replica : Overlapping(datum)) {
    if (IsCurrent(*replica)) Evict(*replica);
  }
}

void Replicas::EvictAll() {
  for (const auto& replicas : scopes_.back()) {
    while (!replicas.empty()) Evict(**replicas.begin());
  }
}

void Replicas::Retire(uint32_t datum) {
  const List& group = by_group_[itinerary_.aliases.group[datum]];
  while (!group.empty()) {
    if (!IsTemporary(group.back()->datum)) Flush(*group.back());
    Drop(*group.back());
  }
  if (const auto home = homes_.extract(itinerary_.data[datum].view)) workspace_.Give(home.mapped());
}

void Replicas::LeaveLoop() {
  EvictAll();
  scopes_.pop_back();
}

}  // namespace stfd
