#include "daemon/stf/hazards.h"

#include <algorithm>
#include <functional>
#include <ranges>

namespace stfd {
namespace {

bool Conflict(const Footprint::Part& a, const Footprint::Part& b) {
  if (!a.written && !b.written) return false;
  if (&a == &b) return true;
  // Past this, assuming a conflict costs less than looking for one.
  size_t comparisons_left = 4096 + 4 * (a.regions.size() + b.regions.size());
  auto first = b.regions.begin();
  for (const UsedRegion& mine : a.regions) {
    while (first != b.regions.end() && first->region.end <= mine.region.begin) ++first;
    for (auto theirs = first; theirs != b.regions.end() && theirs->region.begin < mine.region.end;
         ++theirs) {
      if (--comparisons_left == 0) return true;
      if ((mine.written || theirs->written) && Overlap(mine.region, theirs->region)) return true;
    }
  }
  return false;
}

}  // namespace

Footprint::Footprint(std::vector<Entry> entries) {
  std::erase_if(entries, [](const Entry& entry) { return entry.used.region.Empty(); });
  const auto before = [](const Entry& a, const Entry& b) {
    if (a.backing != b.backing) return std::less()(a.backing, b.backing);
    return a.used.region.begin < b.used.region.begin;
  };
  if (!std::ranges::is_sorted(entries, before)) std::ranges::sort(entries, before);
  regions_.reserve(entries.size());  // The parts point into it.
  for (const Entry& entry : entries) {
    regions_.push_back(entry.used);
    if (parts_.empty() || parts_.back().backing != entry.backing) {
      parts_.push_back({.backing = entry.backing, .regions = {&regions_.back(), size_t{0}}});
    }
    Part& part = parts_.back();
    part.regions = {part.regions.data(), part.regions.size() + 1};
    part.written |= entry.used.written;
  }
}

std::vector<Footprint::Entry> Footprint::Entries() const {
  std::vector<Entry> entries;
  for (const Part& part : parts_) {
    for (const UsedRegion& used : part.regions) entries.push_back({part.backing, used});
  }
  return entries;
}

bool Footprint::ConflictsWith(const Footprint& other) const {
  return std::ranges::any_of(parts_, [&](const Part& mine) {
    const auto theirs = std::ranges::lower_bound(other.parts_, mine.backing, {}, &Part::backing);
    return theirs != other.parts_.end() && theirs->backing == mine.backing &&
           Conflict(mine, *theirs);
  });
}

void Backing::FindHazards(const Footprint::Part& part, std::vector<Command*>& hazards) const {
  if (!part.written && writers_ == 0) return;
  for (const Use& use : std::views::reverse(uses_)) {
    if (!Conflict(part, *use.part)) continue;
    hazards.push_back(use.command);
    // An earlier launch with the same bindings already waits for all that came before it.
    if (use.part == &part) return;
  }
}

void Backing::Add(Command* command, const Footprint::Part& part) {
  uses_.push_back({command, &part});
  if (part.written) ++writers_;
}

void Backing::SetSealed(const Region& bytes, bool sealed) {
  if (sealed) {
    sealed_[bytes.end] = bytes.begin;
  } else {
    sealed_.erase(bytes.end);
  }
}

bool Backing::IsSealed(const Region& region) const {
  for (auto run = sealed_.upper_bound(region.begin);
       run != sealed_.end() && run->second < region.end; ++run) {
    if (Overlap(region, Region::OfBytes(run->second, run->first - run->second))) return true;
  }
  return false;
}

bool Backing::WritesSealed(const Footprint::Part& part) const {
  return !sealed_.empty() && part.written &&
         std::ranges::any_of(part.regions, [this](const UsedRegion& used) {
           return used.written && IsSealed(used.region);
         });
}

void Backing::Remove(const Command* command) {
  const auto use = std::ranges::find(uses_, command, &Use::command);
  if (use->part->written) --writers_;
  uses_.erase(use);
}

}  // namespace stfd
