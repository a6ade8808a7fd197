#pragma once

#include <deque>
#include <string>

#include "absl/functional/function_ref.h"
#include "daemon/base/clock.h"
#include "stfd/v1/admin.pb.h"

namespace stfd {

// Remembers what some totals were, so as to tell how much of them is recent.
class LastMinute {
 public:
  // Call it just before the totals change. It asks for them once in five seconds at most.
  void BeforeChange(Instant now, absl::FunctionRef<v1::GetCacheStatsResponse()> totals);
  // Sets `last_minute` in every row.
  void Fill(Instant now, v1::GetCacheStatsResponse& totals) const;

 private:
  struct Checkpoint {
    Instant time;
    std::string totals;  // Serialised, which takes a tenth of the memory.
  };

  std::deque<Checkpoint> checkpoints_;
};

}  // namespace stfd
