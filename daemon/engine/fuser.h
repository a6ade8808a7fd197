#pragma once

#include <coroutine>
#include <deque>
#include <memory>
#include <vector>

#include "daemon/channel/channel.h"
#include "daemon/channel/journal.h"
#include "daemon/engine/async.h"
#include "daemon/engine/client.h"
#include "daemon/engine/library.h"

namespace stfd {

// Has the front compile the fused kernels that programs lack, one program at a time, and loads
// them.
class Fuser {
 public:
  Fuser(Channel& channel, Library& library, journal::Domain& journal)
      : channel_(channel), library_(library), journal_(journal) {}

  // For the orders that the planner has now. The client pays for compiling.
  void Request(const std::shared_ptr<Planner>& planner, const Client& client);

  // Whether a delivery is to come. If so, `co_await NextDelivery()` waits for it.
  bool busy() const { return working_; }
  auto NextDelivery() {
    return Suspend([this](std::coroutine_handle<> self) { waiters_.push_back(self); });
  }

  void OnCode(channel::FusedCode code);
  void OnFrontGone();

 private:
  struct Job {
    std::weak_ptr<Planner> planner;
    uint32_t uid = 0;
    uint64_t client = 0;
  };

  Detached Work();
  Async<channel::FusedCode> Compile(const Job& job, const std::vector<FusedKernels::Order>& orders);

  Channel& channel_;
  Library& library_;
  journal::Domain& journal_;
  std::deque<Job> jobs_;
  bool working_ = false;
  bool front_gone_ = false;
  channel::FusedCode answer_;  // With the serial that `asker_` waits for.
  std::coroutine_handle<> asker_;
  std::vector<std::coroutine_handle<>> waiters_;
};

}  // namespace stfd
