#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "daemon/base/recycled.h"
#include "daemon/channel/journal.h"
#include "daemon/device/device.h"
#include "daemon/device/priorities.h"
#include "daemon/engine/command.h"
#include "daemon/engine/event_loop.h"

namespace stfd {

// A queue of a device and the launches on it. They are one client's, and each depends on the one
// before it.
struct Lane {
  Place device = 0;
  Priority priority = Priority::kNormal;
  std::unique_ptr<Queue> queue;
  journal::Lane* noted = nullptr;
  RecycledDeque<Command*> launches;
  Instant busy_since;  // Of the first.
};

// One device's lanes. Each priority has its own, which are made when they are first needed.
class Lanes {
 public:
  static_assert(Device::kMaxQueues <= journal::kLanesOfDevice);

  Lanes(Place place, Device& device, journal::Domain& journal, EventLoop& loop)
      : place_(place), device_(device), journal_(journal), loop_(loop) {}

  // No client gets them all, or its long launches would shut the others out.
  static constexpr size_t MostOfOneClient(Priority priority) {
    return Device::MaxQueues(priority) * 3 / 4;
  }

  bool HasIdle(Priority priority) const {
    return !idle_[priority].empty() || made_[priority] < Device::MaxQueues(priority);
  }

  // If HasIdle: the one that Take would take.
  absl::StatusOr<Lane*> Next(Priority priority) {
    if (idle_[priority].empty()) {
      ASSIGN_OR_RETURN(auto queue, device_.CreateQueue(priority, [this] { loop_.Wake(); }));
      journal::Lane* noted = &journal_.lanes[place_][all_.size()];
      idle_[priority].push_back(&all_.emplace_back(place_, priority, std::move(queue), noted));
      ++made_[priority];
    }
    return idle_[priority].back();
  }

  void Take(const Lane& next) {
    idle_[next.priority].pop_back();
    ++busy_;
  }

  void GiveBack(Lane& lane) {
    idle_[lane.priority].push_back(&lane);
    --busy_;
  }

  size_t busy() const { return busy_; }

 private:
  const Place place_;
  Device& device_;
  journal::Domain& journal_;
  EventLoop& loop_;
  std::deque<Lane> all_;
  ByPriority<std::vector<Lane*>> idle_;  // The last is used first, so that few are ever made.
  ByPriority<size_t> made_;
  size_t busy_ = 0;
};

}  // namespace stfd
