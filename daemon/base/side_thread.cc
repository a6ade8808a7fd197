#include "daemon/base/side_thread.h"

#include "daemon/base/clock.h"
#include "posix/futex.h"

namespace stfd {

SideThread::SideThread() : thread_([this] { MakeCalls(); }) {}

SideThread::~SideThread() {
  stopping_ = true;
  Rouse();
  thread_.join();
}

void SideThread::Post(Function function, void* argument) {
  Slot& slot = slots_[posted_++ % slots_.size()];
  slot.argument = argument;
  slot.function = function;
  Rouse();
}

void* SideThread::TakeDone() {
  const Slot& slot = slots_[taken_ % slots_.size()];
  if (!HasCalls() || slot.function != nullptr) return nullptr;
  ++taken_;
  return slot.argument;
}

void SideThread::Rouse() {
  if (resting_ != 0 && resting_.exchange(0) != 0) posix::FutexWakeAll(resting_);
}

void SideThread::MakeCalls() {
  constexpr Duration kPollTime = std::chrono::microseconds(100);
  for (uint32_t next = 0;; ++next) {
    Slot& slot = slots_[next % slots_.size()];
    const auto idle = [&] { return slot.function == nullptr && !stopping_; };
    for (const Instant start = idle() ? Clock::now() : Instant(); idle();) {
      if (Clock::now() - start < kPollTime) {
        posix::CpuRelax();
        continue;
      }
      resting_ = 1;
      if (idle()) posix::FutexWait(resting_, 1, std::chrono::hours(1));
    }
    if (stopping_) return;
    slot.function.load()(slot.argument);
    slot.function.store(nullptr, std::memory_order_release);
  }
}

}  // namespace stfd
