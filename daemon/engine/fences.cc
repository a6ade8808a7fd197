#include "daemon/engine/fences.h"

#include <algorithm>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/engine/token.h"

namespace stfd {

void FenceSignals::Add(std::shared_ptr<FenceRight> right, uint64_t value) {
  right->fence().promised = std::max(right->fence().promised, value);
  Merge({std::move(right), value});
}

void FenceSignals::Merge(Signal signal) {
  const auto known = std::ranges::find(signals_, signal.right, &Signal::right);
  if (known == signals_.end()) return signals_.push_back(std::move(signal));
  if (known->breaks) return;
  known->value = std::max(known->value, signal.value);
  known->breaks = signal.breaks;
}

void FenceSignals::Spoil() {
  for (Signal& signal : signals_) {
    signal.value = 0;
    signal.breaks = true;
  }
}

void FenceSignals::Append(FenceSignals later) {
  for (Signal& signal : later.signals_) Merge(std::move(signal));
}

void FenceSignals::Fire() const {
  for (const Signal& signal : signals_) {
    Fence& fence = signal.right->fence();
    if (fence.broken_by.empty()) fence.value = std::max(fence.value, signal.value);
    if (signal.breaks) fence.Break("a command that was to raise it failed");
  }
}

FenceHandle FenceRegistry::Create(uint64_t owner) {
  const std::shared_ptr<Fence> fence(new Fence{NewToken("fence"), owner}, [this](Fence* unused) {
    by_token_.erase(unused->token);
    delete unused;
  });
  by_token_[fence->token] = fence;
  return {fence, std::make_shared<FenceRight>(fence)};
}

absl::StatusOr<FenceHandle> FenceRegistry::Open(const std::string& token) const {
  const auto found = by_token_.find(token);
  if (found != by_token_.end()) return FenceHandle{found->second.lock()};
  return Fail(ErrorKind::kNotFound, "no client of this user holds a fence with that token");
}

}  // namespace stfd
