// The launches that are ready for one device, and whose turn it is.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/base/recycled.h"
#include "daemon/channel/journal.h"
#include "daemon/engine/command.h"
#include "daemon/quota/fair_shares.h"

namespace stfd {

// One client on one device.
struct Contender : FairShares::Member {
  uint32_t user_weight = 1;
  uint32_t launches = 0;  // On lanes.
  uint32_t lanes = 0;
  RecycledDeque<Command*> ready;
};

constexpr size_t IndexOf(Priority priority) { return static_cast<size_t>(priority) - 1; }
inline constexpr size_t kPriorities = IndexOf(Priority::kHigh) + 1;

class TurnQueue {
 public:
  TurnQueue(Place device, journal::Turn& turn) : device_(device), turn_(turn) {}

  Contender& ContenderOf(const Command& command) const;

  void Add(Command& command, Instant now, bool first = false);
  // False if it is not here.
  bool Withdraw(Command& command);
  // The next that `may_start`: by priority, then each client in turn, then by age.
  Command* Take(absl::FunctionRef<bool(const Command&)> may_start);

  // Whether neither the client's share nor the engine's keeps it waiting.
  bool HasTurn(const Command& command) const {
    return !ContenderOf(command).held() && !turn_.paused.load(std::memory_order_relaxed);
  }

  void Started(const Command& command, Instant now);
  void Ended(const Command& command, Instant began, Instant now);
  // Often, while it is not idle. Also tells the front what this engine wants of the device.
  void Update(Instant now);
  void Leave(Contender& contender);

  size_t size() const { return size_; }
  bool HasWaiting(Priority priority) const { return !waiting_[IndexOf(priority)].empty(); }
  bool Idle() const { return shares_.present().empty(); }
  bool HasWide() const;

 private:
  const Place device_;
  journal::Turn& turn_;
  FairShares shares_{/*time_sliced=*/false};
  std::array<std::vector<Contender*>, kPriorities> waiting_;  // Those with a launch that is ready.
  size_t size_ = 0;
};

}  // namespace stfd
