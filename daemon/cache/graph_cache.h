// Decides which executables exist and who uses them. It builds and destroys none itself.
// Only the engine's thread uses it.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "daemon/base/lru_map.h"
#include "daemon/cache/miss_log.h"
#include "daemon/ir/plan.h"
#include "daemon/ir/report.h"

namespace stfd {

// What the engine keeps in the cache.
class CachedGraph {
 public:
  virtual ~CachedGraph() = default;
};

class GraphCache {
  struct Entry;

 public:
  // The cache's record of one executable.
  class Instance {
   public:
    std::unique_ptr<CachedGraph> graph;  // Null until whoever was told to build it has.

   private:
    friend GraphCache;
    Entry* entry_ = nullptr;  // Null once dropped.
    std::list<Instance>* list_ = nullptr;
    std::list<Instance>::iterator position_;
    uint64_t bytes_ = 0;
    uint32_t launches_ = 0;  // Unfinished ones.
    Priority priority_ = Priority::kNormal;
    // Of its latest launch.
    uint64_t client_ = 0;
    const void* bindings_ = nullptr;
    const void* queue_ = nullptr;
  };

  // Evicted bytes count until they are destroyed, so room can only be had by waiting for that.
  enum class Patience : uint8_t {
    kOnlyIfRoom,  // With no room the answer is kWait, and nothing is evicted or remembered.
    kNone,
    kIfPolicyInsists,
    kAlways,
  };

  struct Request {
    const std::shared_ptr<const PlanKey>& key;
    absl::FunctionRef<uint64_t()> footprint;  // Asked only on a miss.
    CachePolicy policy = CachePolicy::kAuto;
    Requester requester;
    const void* bindings = nullptr;  // Equal for launches that are likely to need no patch.
    const void* queue = nullptr;     // An executable may be queued again behind itself.
    Patience patience = Patience::kAlways;
    Priority priority = Priority::kNormal;  // An executable serves only the one it was built for.
    // The hash of the key that this one is a rewrite of. If that was reused, so is this.
    std::optional<uint64_t> original = std::nullopt;
  };

  enum class Action : uint8_t { kReuse, kBuild, kBypass, kWait };

  struct Decision {
    Action action = Action::kBypass;
    CacheReason reason = CacheReason::kNone;
    Instance* instance = nullptr;  // With kReuse and kBuild. To be given to Release.
    uint32_t evictions = 0;
  };

  struct Usage {
    uint64_t entries = 0;
    uint64_t pinned_entries = 0;
    uint64_t executables = 0;
    uint64_t bytes = 0;
    uint64_t budget_bytes = 0;
    uint64_t evictions = 0;
  };

  struct EntryFacts {
    std::shared_ptr<const PlanKey> key;
    Requester builder;
    std::shared_ptr<const void> sample;  // See SetSample.
    Counters counters;
    Instant built;
    Instant used;
    uint32_t executables = 0;
    uint64_t bytes = 0;
    bool pinned = false;  // Its first instance is then not evicted.
  };

  struct Flushed {
    uint64_t executables = 0;
    uint64_t bytes = 0;
  };

  // Takes a graph that no launch uses, and calls Destroyed(bytes) later, when it is gone.
  using Destroy = absl::AnyInvocable<void(std::unique_ptr<CachedGraph>, uint64_t bytes)>;

  GraphCache(uint64_t budget_bytes, Destroy destroy)
      : budget_bytes_(budget_bytes), destroy_(std::move(destroy)) {}

  // After kWait, ask again once something has been destroyed.
  Decision Acquire(const Request& request);
  void Release(Instance& instance);

  // Gives the entry of a new instance something to show operators, unless it has that.
  static void SetSample(Instance& instance, absl::FunctionRef<std::shared_ptr<const void>()> make);
  // For a launch that has succeeded, before its instance, if it has one, is released.
  void Count(uint64_t client, CallSite& site, const std::shared_ptr<const PlanKey>& key,
             Instance* instance, const Report& report, Instant now);

  // For an acquired instance that could not be built or patched. It still needs its Release.
  void Drop(Instance& instance, CacheReason reason);

  void Destroyed(uint64_t bytes);
  bool HasDying() const { return dying_bytes_ > 0; }
  void SetBudget(uint64_t budget_bytes);
  // Evicts all, or all but the pinned. Those in use are destroyed when they are released.
  Flushed Flush(bool even_pinned);
  // Evicts all that are neither pinned nor in use.
  void EvictIdle() { Evict(Victims(~uint64_t{0}, /*even_pinned=*/false), EvictionCause::kMemory); }

  // An earlier engine had an executable of the key with this hash.
  void NoteLost(uint64_t hash) { ghosts_.Put(hash, {CacheReason::kEngineRestarted}); }
  // Also if its entry has been evicted, and is to be pinned again when it comes back.
  bool HasPin(const PlanKey& key);
  bool HasStandingPin(uint64_t hash) const { return standing_pins_.contains(hash); }
  bool HasStandingPins() const { return !standing_pins_.empty(); }

  // A standing pin: whenever there is an entry with that hash, it is pinned.
  void Pin(uint64_t hash);
  // Ends any pin. False if there was neither that nor an entry.
  bool Unpin(uint64_t hash);
  size_t standing_pins() const { return standing_pins_.size(); }

  Usage usage() const;
  const EntryFacts* FindEntry(uint64_t hash) const;
  void ForEachEntry(absl::FunctionRef<void(const EntryFacts&)> visit) const;

 private:
  struct Entry : EntryFacts {
    std::vector<Instance*> instances;
    std::vector<uint64_t> robbed;  // The latest clients whose instance another has taken.
    uint32_t thefts = 0;           // By those, since an instance was last added.
  };

  // What is remembered of a key that has no entry.
  struct Ghost {
    CacheReason fate;
    bool pinned = false;
  };

  static constexpr size_t kGhosts = 16384;

  struct KeyHash {
    using is_transparent = void;
    size_t operator()(const PlanKey* key) const { return key->hash; }
    size_t operator()(uint64_t hash) const { return hash; }
  };
  struct KeyEqual {
    using is_transparent = void;
    bool operator()(const PlanKey* a, const PlanKey* b) const { return a == b || *a == *b; }
    bool operator()(const PlanKey* a, uint64_t hash) const { return a->hash == hash; }
  };

  static bool IsPinned(const Instance& instance);
  static Instance* Choose(const Entry& entry, const Request& request);
  static bool IsFoughtOver(Entry& entry, const Instance& instance, uint64_t taker);
  static void Lend(Instance& instance, const Request& request);
  bool HasRoomFor(uint64_t bytes) const {
    return bytes <= budget_bytes_ && live_bytes_ + dying_bytes_ + bytes <= budget_bytes_;
  }
  Decision Miss(Entry* entry, const Request& request);
  Instance& Insert(Entry* entry, const Request& request, uint64_t bytes);
  void MoveTo(std::list<Instance>& list, Instance& instance);
  void Promote(Instance& instance);
  std::vector<Instance*> Victims(uint64_t bytes, bool even_pinned);
  void Evict(const std::vector<Instance*>& victims, EvictionCause cause, const Requester& by = {});
  void SetPinned(Entry& entry, bool pinned);
  void Shrink();
  void DestroyIfUnused(Instance& instance);

  uint64_t budget_bytes_;
  Destroy destroy_;
  absl::flat_hash_map<const PlanKey*, std::unique_ptr<Entry>, KeyHash, KeyEqual> entries_;
  LruMap<uint64_t, Ghost> ghosts_{kGhosts};
  absl::flat_hash_set<uint64_t> standing_pins_;
  MissLog misses_;

  // Least recently used first. What was never reused goes first, so a scan evicts only itself.
  std::list<Instance> probation_;
  std::list<Instance> proven_;
  std::list<Instance> dropped_;  // Still running.

  uint64_t live_bytes_ = 0;
  uint64_t proven_bytes_ = 0;
  uint64_t dying_bytes_ = 0;
  uint64_t evictions_ = 0;
  uint64_t pinned_entries_ = 0;
};

}  // namespace stfd
