#include "daemon/engine/fuser.h"

#include <algorithm>
#include <utility>

namespace stfd {

void Fuser::Request(const std::shared_ptr<Planner>& planner, const Client& client) {
  if (planner->order_again_at || !planner->fused_kernels().HasOrders()) return;
  std::erase_if(jobs_, [](const Job& job) { return job.planner.expired(); });
  if (std::ranges::any_of(jobs_, [&](const Job& job) { return job.planner.lock() == planner; }))
    return;
  jobs_.push_back({planner, client.uid, client.id});
  if (!working_) Work();
}

Detached Fuser::Work() {
  working_ = true;
  while (!jobs_.empty()) {
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    const std::shared_ptr<Planner> planner = job.planner.lock();
    if (planner == nullptr) continue;
    std::vector<FusedKernels::Order> orders = planner->fused_kernels().TakeOrders();
    const channel::FusedCode code = co_await Compile(job, orders);
    const auto modules = co_await library_.LoadModules(
        code.modules(),
        waiters_.empty() ? Maintenance::Urgency::kBackground : Maintenance::Urgency::kSomeoneWaits);
    if (code.try_later() ||
        (!modules.ok() && KindOf(modules.status()) == ErrorKind::kOutOfMemory)) {
      constexpr Duration kPause = std::chrono::seconds(1);
      planner->fused_kernels().PutBack(std::move(orders));
      planner->order_again_at = Clock::now() + kPause;
    } else {
      for (size_t i = 0; i < orders.size(); ++i) {
        const bool loaded = modules.ok() && i < modules->size();
        planner->fused_kernels().Deliver(orders[i].kind,
                                         loaded ? LinkFused((*modules)[i]) : nullptr);
      }
      if (modules.ok()) library_.NoteFusedModules(planner, *modules);
      planner->Reconsider();
    }
    for (const std::coroutine_handle<> waiter : std::exchange(waiters_, {})) waiter.resume();
  }
  working_ = false;
  for (const std::coroutine_handle<> waiter : std::exchange(waiters_, {})) waiter.resume();
}

Async<channel::FusedCode> Fuser::Compile(const Job& job,
                                         const std::vector<FusedKernels::Order>& orders) {
  if (front_gone_ || orders.empty()) co_return channel::FusedCode();
  channel::FromEngine message;
  channel::FusionOrder& order = *message.mutable_fusion_order();
  order.set_serial(++journal_.serials);
  order.set_uid(job.uid);
  order.set_client(job.client);
  for (const FusedKernels::Order& one : orders) order.add_texts(one.text);
  answer_.Clear();
  answer_.set_serial(order.serial());
  channel_.Send(message);
  co_await Suspend([this](std::coroutine_handle<> self) { asker_ = self; });
  co_return std::move(answer_);
}

void Fuser::OnCode(channel::FusedCode code) {
  // It may answer an earlier engine.
  if (!asker_ || code.serial() != answer_.serial()) return;
  answer_ = std::move(code);
  std::exchange(asker_, nullptr).resume();
}

void Fuser::OnFrontGone() {
  front_gone_ = true;
  OnCode(answer_);
}

}  // namespace stfd
