#include "daemon/engine/turn_queue.h"

#include <algorithm>
#include <ranges>

#include "daemon/engine/client.h"

namespace stfd {

Contender& TurnQueue::ContenderOf(const Command& command) const {
  return command.client->contenders[device_];
}

void TurnQueue::Add(Command& command, Instant now, bool first) {
  Contender& contender = ContenderOf(command);
  shares_.Enter(contender, now);
  first ? contender.ready.push_front(&command) : contender.ready.push_back(&command);
  ++size_;
  if (!std::exchange(contender.waiting, true))
    waiting_[IndexOf(contender.priority)].push_back(&contender);
}

bool TurnQueue::Withdraw(Command& command) {
  Contender& contender = ContenderOf(command);
  if (std::erase(contender.ready, &command) == 0) return false;
  --size_;
  contender.waiting = !contender.ready.empty();
  if (!contender.waiting) std::erase(waiting_[IndexOf(contender.priority)], &contender);
  return true;
}

Command* TurnQueue::Take(absl::FunctionRef<bool(const Command&)> may_start) {
  for (std::vector<Contender*>& line : std::views::reverse(waiting_)) {
    const auto next = std::ranges::find_if(
        line, [&](const Contender* contender) { return may_start(*contender->ready.front()); });
    if (next == line.end()) continue;
    Contender& contender = **next;
    line.erase(next);
    Command* command = contender.ready.front();
    contender.ready.pop_front();
    --size_;
    contender.waiting = !contender.ready.empty();
    if (contender.waiting) line.push_back(&contender);
    return command;
  }
  return nullptr;
}

void TurnQueue::Started(const Command& command, Instant now) {
  Contender& contender = ContenderOf(command);
  if (contender.launches++ == 0) contender.running_since = now;
  contender.running = true;
  contender.wide = command.graph->layout->wide;
}

void TurnQueue::Ended(const Command& command, Instant began, Instant now) {
  Contender& contender = ContenderOf(command);
  if (command.graph->layout->wide) shares_.EndedWide(contender, began, now);
  contender.running = --contender.launches > 0;
  contender.last_end = contender.running_since = now;
}

void TurnQueue::Update(Instant now) {
  // Between engines a priority cannot be absolute: a stopped one would starve the others.
  constexpr int kBitsPerPriority = 4;
  shares_.Update(now);
  uint32_t weight = 1;
  bool running = false;
  for (const FairShares::Member* member : shares_.present()) {
    weight = std::max(weight, static_cast<const Contender*>(member)->user_weight
                                  << (kBitsPerPriority * IndexOf(member->priority)));
    running |= member->running;
  }
  turn_.weight.store(weight, std::memory_order_relaxed);
  turn_.running.store(running, std::memory_order_relaxed);
  turn_.busy.store(!Idle(), std::memory_order_relaxed);
}

bool TurnQueue::HasWide() const {
  return std::ranges::any_of(shares_.present(), &FairShares::Member::wide);
}

void TurnQueue::Leave(Contender& contender) {
  shares_.Leave(contender);
  Update(Clock::now());
}

}  // namespace stfd
