#include "daemon/cache/graph_cache.h"

#include <algorithm>

namespace stfd {

GraphCache::Decision GraphCache::Acquire(const Request& request) {
  if (request.policy == CachePolicy::kNever || budget_bytes_ == 0) {
    return {.reason = CacheReason::kPolicy};
  }
  const auto found = entries_.find(request.key.get());
  if (found == entries_.end()) return Miss(nullptr, request);
  Entry& entry = *found->second;
  if (request.policy == CachePolicy::kPin) SetPinned(entry, true);
  Instance* instance = Choose(entry, request);
  if (instance == nullptr) return Miss(&entry, request);
  if (instance->client_ != request.requester.client &&
      IsFoughtOver(entry, *instance, request.requester.client) && HasRoomFor(instance->bytes_)) {
    return Miss(&entry, request);
  }
  Promote(*instance);
  Lend(*instance, request);
  return {.action = Action::kReuse, .instance = instance};
}

GraphCache::Instance* GraphCache::Choose(const Entry& entry, const Request& request) {
  Instance* best = nullptr;
  int best_fit = -1;
  for (Instance* instance : entry.instances) {
    if (instance->priority_ != request.priority) continue;
    const bool own = instance->client_ == request.requester.client;
    if (instance->launches_ > 0 && !(own && instance->queue_ == request.queue)) continue;
    const int fit = own ? 1 + static_cast<int>(instance->bindings_ == request.bindings) : 0;
    if (fit == 2) return instance;  // None fits better.
    if (fit > best_fit) std::tie(best, best_fit) = std::pair(instance, fit);
  }
  return best;
}

// With fewer instances than regular clients, each takes another's and patches it, for ever. Once
// that has cost as much as building would, they get one more.
bool GraphCache::IsFoughtOver(Entry& entry, const Instance& instance, uint64_t taker) {
  constexpr uint32_t kTheftsPerBuild = 64;
  constexpr size_t kRemembered = 64;
  if (std::erase(entry.robbed, taker) > 0) ++entry.thefts;
  if (entry.robbed.size() == kRemembered) entry.robbed.erase(entry.robbed.begin());
  entry.robbed.push_back(instance.client_);
  return entry.thefts >= kTheftsPerBuild;
}

void GraphCache::Lend(Instance& instance, const Request& request) {
  ++instance.launches_;
  instance.client_ = request.requester.client;
  instance.bindings_ = request.bindings;
  instance.queue_ = request.queue;
}

GraphCache::Decision GraphCache::Miss(Entry* entry, const Request& request) {
  const uint64_t bytes = request.footprint();
  if (bytes > budget_bytes_) return {.reason = CacheReason::kTooLarge};
  const Ghost* ghost = entry == nullptr ? ghosts_.Find(request.key->hash) : nullptr;
  const CacheReason reason = entry != nullptr   ? CacheReason::kAllBusy
                             : ghost != nullptr ? ghost->fate
                                                : CacheReason::kFirstSeen;
  const bool pinned = request.policy == CachePolicy::kPin || (ghost != nullptr && ghost->pinned) ||
                      standing_pins_.contains(request.key->hash);
  const EntryFacts* original = request.original ? FindEntry(*request.original) : nullptr;
  const bool proven = entry == nullptr && original != nullptr && original->counters.Reuses() > 0;
  if (HasRoomFor(bytes)) {
    const bool new_to_priority =
        entry != nullptr && std::ranges::none_of(entry->instances, [&](const Instance* instance) {
          return instance->priority_ == request.priority;
        });
    Instance& instance = Insert(entry, request, bytes);
    if (pinned) SetPinned(*instance.entry_, true);
    if (proven) Promote(instance);
    return {.action = Action::kBuild,
            .reason = new_to_priority ? CacheReason::kFirstSeen : reason,
            .instance = &instance};
  }
  if (request.patience == Patience::kOnlyIfRoom) return {.action = Action::kWait};

  const bool admit = request.policy == CachePolicy::kAuto
                         ? (reason != CacheReason::kFirstSeen || pinned || proven) &&
                               request.patience == Patience::kAlways
                         : request.patience != Patience::kNone;
  if (admit) {
    const uint64_t excess = std::max(live_bytes_ + bytes, budget_bytes_) - budget_bytes_;
    const std::vector<Instance*> victims = Victims(excess, /*even_pinned=*/false);
    uint64_t freed = 0;
    for (const Instance* victim : victims) freed += victim->bytes_;
    if (freed >= excess) {
      Evict(victims, EvictionCause::kLaunch, request.requester);
      return {.action = Action::kWait, .evictions = static_cast<uint32_t>(victims.size())};
    }
  }
  if (entry != nullptr) return {.reason = reason};
  if (ghost == nullptr) ghosts_.Put(request.key->hash, {CacheReason::kNotAdmitted});
  return {.reason = CacheReason::kNotAdmitted};
}

GraphCache::Instance& GraphCache::Insert(Entry* entry, const Request& request, uint64_t bytes) {
  if (entry == nullptr) {
    ghosts_.Erase(request.key->hash);
    entry = (entries_[request.key.get()] = std::make_unique<Entry>()).get();
    entry->key = request.key;
    entry->builder = request.requester;
    entry->built = entry->used = Clock::now();
  }
  Instance& instance = probation_.emplace_back();
  instance.entry_ = entry;
  instance.list_ = &probation_;
  instance.position_ = std::prev(probation_.end());
  instance.bytes_ = bytes;
  instance.priority_ = request.priority;
  entry->instances.push_back(&instance);
  ++entry->executables;
  entry->bytes += bytes;
  entry->thefts = 0;
  live_bytes_ += bytes;
  Lend(instance, request);
  return instance;
}

void GraphCache::SetSample(Instance& instance,
                           absl::FunctionRef<std::shared_ptr<const void>()> make) {
  if (instance.entry_->sample == nullptr) instance.entry_->sample = make();
}

void GraphCache::Count(uint64_t client, CallSite& site, const std::shared_ptr<const PlanKey>& key,
                       Instance* instance, const Report& report, Instant now) {
  if (report.reason != CacheReason::kNone) misses_.NoteMiss(client, site, key, report, now);
  Entry* entry = instance != nullptr ? instance->entry_ : nullptr;
  if (entry == nullptr) return;
  if (report.reason == CacheReason::kNone && entry->counters.Reuses() == 0)
    misses_.NoteReuse(key->hash);
  entry->counters.Add(report);
  entry->used = now;
}

void GraphCache::Release(Instance& instance) {
  --instance.launches_;
  if (instance.entry_ == nullptr) return DestroyIfUnused(instance);
  Shrink();
}

void GraphCache::Drop(Instance& instance, CacheReason reason) {
  if (instance.entry_ == nullptr) return;  // Flushed while it was being built or patched.
  Entry& entry = *std::exchange(instance.entry_, nullptr);
  std::erase(entry.instances, &instance);
  --entry.executables;
  entry.bytes -= instance.bytes_;
  if (entry.instances.empty()) {
    ghosts_.Put(entry.key->hash, {reason, entry.pinned});
    SetPinned(entry, false);
    entries_.erase(entries_.find(entry.key.get()));
  }
  MoveTo(dropped_, instance);
  live_bytes_ -= instance.bytes_;
  dying_bytes_ += instance.bytes_;
  DestroyIfUnused(instance);
}

void GraphCache::DestroyIfUnused(Instance& instance) {
  if (instance.launches_ > 0) return;
  destroy_(std::move(instance.graph), instance.bytes_);
  dropped_.erase(instance.position_);
}

void GraphCache::Destroyed(uint64_t bytes) { dying_bytes_ -= bytes; }

void GraphCache::SetBudget(uint64_t budget_bytes) {
  budget_bytes_ = budget_bytes;
  Shrink();
}

GraphCache::Flushed GraphCache::Flush(bool even_pinned) {
  if (even_pinned) {
    // Or a key that comes back would be pinned again.
    ghosts_ = LruMap<uint64_t, Ghost>(kGhosts);
    standing_pins_.clear();
    for (const auto& [key, entry] : entries_) SetPinned(*entry, false);
  }
  std::vector<Instance*> victims;
  uint64_t bytes = 0;
  for (std::list<Instance>* list : {&probation_, &proven_}) {
    for (Instance& instance : *list) {
      if (IsPinned(instance)) continue;
      victims.push_back(&instance);
      bytes += instance.bytes_;
    }
  }
  Evict(victims, EvictionCause::kFlush);
  return {victims.size(), bytes};
}

bool GraphCache::HasPin(const PlanKey& key) {
  if (const auto found = entries_.find(&key); found != entries_.end()) return found->second->pinned;
  const Ghost* ghost = ghosts_.Find(key.hash);
  return ghost != nullptr && ghost->pinned;
}

void GraphCache::Pin(uint64_t hash) {
  standing_pins_.insert(hash);
  if (const auto found = entries_.find(hash); found != entries_.end())
    SetPinned(*found->second, true);
}

bool GraphCache::Unpin(uint64_t hash) {
  bool known = standing_pins_.erase(hash) > 0;
  if (Ghost* ghost = ghosts_.Find(hash)) known |= std::exchange(ghost->pinned, false);
  const auto found = entries_.find(hash);
  if (found != entries_.end()) SetPinned(*found->second, false);
  return known || found != entries_.end();
}

void GraphCache::SetPinned(Entry& entry, bool pinned) {
  if (std::exchange(entry.pinned, pinned) != pinned) pinned ? ++pinned_entries_ : --pinned_entries_;
}

bool GraphCache::IsPinned(const Instance& instance) {
  return instance.entry_->pinned && instance.entry_->instances[0] == &instance;
}

void GraphCache::Shrink() {
  for (const bool even_pinned : {false, true}) {
    if (live_bytes_ <= budget_bytes_) return;
    Evict(Victims(live_bytes_ - budget_bytes_, even_pinned), EvictionCause::kBudget);
  }
}

void GraphCache::MoveTo(std::list<Instance>& list, Instance& instance) {
  if (instance.list_ == &proven_) proven_bytes_ -= instance.bytes_;
  list.splice(list.end(), *instance.list_, instance.position_);
  instance.list_ = &list;
  if (instance.list_ == &proven_) proven_bytes_ += instance.bytes_;
}

void GraphCache::Promote(Instance& instance) {
  MoveTo(proven_, instance);
  // A fifth is kept for newcomers, or what was hot once would stay for ever.
  while (proven_bytes_ > budget_bytes_ - budget_bytes_ / 5 && proven_.size() > 1) {
    MoveTo(probation_, proven_.front());
  }
}

// Idle instances that add up to `bytes`, or all of them if they fall short.
std::vector<GraphCache::Instance*> GraphCache::Victims(uint64_t bytes, bool even_pinned) {
  std::vector<Instance*> victims;
  uint64_t found = 0;
  for (std::list<Instance>* list : {&probation_, &proven_}) {
    for (Instance& instance : *list) {
      if (found >= bytes) return victims;
      if (instance.launches_ > 0 || (IsPinned(instance) && !even_pinned)) continue;
      victims.push_back(&instance);
      found += instance.bytes_;
    }
  }
  return victims;
}

void GraphCache::Evict(const std::vector<Instance*>& victims, EvictionCause cause,
                       const Requester& by) {
  for (Instance* victim : victims) {
    misses_.NoteEviction(victim->entry_->key->hash, {cause, by, Clock::now()});
    Drop(*victim, CacheReason::kEvicted);
  }
  evictions_ += victims.size();
}

const GraphCache::EntryFacts* GraphCache::FindEntry(uint64_t hash) const {
  const auto found = entries_.find(hash);
  return found != entries_.end() ? found->second.get() : nullptr;
}

void GraphCache::ForEachEntry(absl::FunctionRef<void(const EntryFacts&)> visit) const {
  for (const auto& [key, entry] : entries_) visit(*entry);
}

GraphCache::Usage GraphCache::usage() const {
  return {.entries = entries_.size(),
          .pinned_entries = pinned_entries_,
          .executables = probation_.size() + proven_.size(),
          .bytes = live_bytes_ + dying_bytes_,
          .budget_bytes = budget_bytes_,
          .evictions = evictions_};
}

}  // namespace stfd
