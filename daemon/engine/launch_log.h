#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "daemon/engine/client.h"
#include "daemon/engine/command.h"

namespace stfd {

// The launches that ended last, for a timeline.
class LaunchLog {
 public:
  static constexpr size_t kKept = 16384;

  struct Record {
    Instant ended;
    Requester requester;
    uint64_t sequence;
    uint64_t hash;
    Duration queued;
    Duration building;
    Duration running;
    uint32_t nodes;
    CacheOutcome outcome;
    CacheReason reason;
    Place device;
    bool failed;
    std::array<char, 24> graph;  // Padded with zeros.
  };

  LaunchLog() { records_.reserve(kKept); }

  void Add(const Command& command) {
    const Report& report = command.report;
    const Plan& plan = command.graph->plan();
    Record& record = records_.size() < kKept ? records_.emplace_back() : records_[added_ % kKept];
    lost_until_ = record.ended;
    ++added_;
    record = {command.since,    {command.client->id, command.call_site},
              command.sequence, plan.key->hash,
              report.queued,    report.building,
              report.running,   report.nodes,
              report.outcome,   report.reason,
              plan.device,      !command.status.ok()};
    command.graph->labels->graph().copy(record.graph.data(), record.graph.size());
  }

  // Oldest first.
  std::vector<Record> Between(Instant after, Instant until) const {
    std::vector<Record> found;
    for (uint64_t at = added_; at > added_ - records_.size(); --at) {
      const Record& record = records_[(at - 1) % kKept];
      if (record.ended <= after) break;
      if (record.ended <= until) found.push_back(record);
    }
    std::ranges::reverse(found);
    return found;
  }

  bool HasLostAnyAfter(Instant after) const { return lost_until_ > after; }

 private:
  std::vector<Record> records_;  // In a circle.
  uint64_t added_ = 0;
  Instant lost_until_;
};

}  // namespace stfd
