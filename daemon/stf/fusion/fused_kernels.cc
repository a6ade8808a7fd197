#include "daemon/stf/fusion/fused_kernels.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "daemon/ir/limits.h"

namespace stfd {

FusedKernels::Lookup FusedKernels::Find(const std::string& kind,
                                        absl::FunctionRef<std::string()> text) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = by_kind_.find(kind); known != by_kind_.end()) return known->second;
  if (by_kind_.size() == limits::kFusedKernels) return {};
  orders_.push_back({kind, text()});
  return by_kind_[kind] = {.pending = true};
}

bool FusedKernels::HasOrders() const {
  const std::scoped_lock lock(mutex_);
  return !orders_.empty();
}

std::vector<FusedKernels::Order> FusedKernels::TakeOrders() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(orders_, {});
}

void FusedKernels::PutBack(std::vector<Order> orders) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(orders, std::back_inserter(orders_));
}

void FusedKernels::Deliver(const std::string& kind, std::shared_ptr<const Loaded> loaded) {
  const std::scoped_lock lock(mutex_);
  by_kind_[kind] = {.loaded = std::move(loaded)};
}

}  // namespace stfd
