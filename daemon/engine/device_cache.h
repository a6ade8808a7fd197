#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "daemon/cache/graph_cache.h"
#include "daemon/channel/journal.h"
#include "daemon/engine/command.h"

namespace stfd {

// One device's graph cache as launches use it: pins count against quotas, and what it holds is
// noted, so that the next engine can say why it builds that again.
class DeviceCache {
 public:
  DeviceCache(journal::Domain& journal, GraphCache::Destroy destroy);

  GraphCache& graphs() { return graphs_; }
  const GraphCache& graphs() const { return graphs_; }

  bool WouldPin(const Command& command) {
    return command.policy == CachePolicy::kPin && !graphs_.HasPin(*command.graph->plan().key);
  }
  absl::Status CheckRoomForPin(const Command& command);
  GraphCache::Decision Decide(Command& command, const Lane& lane, GraphCache::Patience patience);
  bool HasPins() const { return !pins_.empty() || graphs_.HasStandingPins(); }
  bool Unpin(uint64_t hash);
  GraphCache::Flushed Flush(bool even_pinned);

 private:
  struct Pin {
    std::shared_ptr<const PlanKey> key;
    Charge charge;
  };

  // Of a graph that has been fused or cut. A client's pin moves to its new key, and an operator's
  // holds for both.
  void InheritPin(const Command& command);

  journal::Domain& journal_;
  GraphCache graphs_;
  absl::flat_hash_map<uint64_t, Pin> pins_;  // By the key's hash.
};

}  // namespace stfd
