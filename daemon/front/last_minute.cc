#include "daemon/front/last_minute.h"

#include <algorithm>

#include "daemon/front/statistics.h"

namespace stfd {
namespace {

constexpr Duration kWindow = std::chrono::minutes(1);
constexpr Duration kCheckpointInterval = std::chrono::seconds(5);

}  // namespace

void LastMinute::BeforeChange(Instant now, absl::FunctionRef<v1::GetCacheStatsResponse()> totals) {
  if (!checkpoints_.empty() && now - checkpoints_.back().time < kCheckpointInterval) return;
  while (!checkpoints_.empty() && now - checkpoints_.front().time > kWindow)
    checkpoints_.pop_front();
  checkpoints_.push_back({now, totals().SerializeAsString()});
}

void LastMinute::Fill(Instant now, v1::GetCacheStatsResponse& totals) const {
  const auto first = std::ranges::find_if(
      checkpoints_, [&](const Checkpoint& checkpoint) { return now - checkpoint.time <= kWindow; });
  v1::GetCacheStatsResponse earlier;
  if (first != checkpoints_.end() && earlier.ParseFromString(first->totals))
    SetLastMinute(earlier, totals);
}

}  // namespace stfd
