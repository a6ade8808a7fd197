#include "daemon/engine/hurry.h"

#include <utility>

#include "daemon/engine/crowd.h"

namespace stfd {

void Hurry::Update(size_t busy_clients, size_t cores, uint64_t commands, Instant now) {
  // Fewer clients leave the engine gaps, and would only wait for the handover.
  constexpr size_t kManyClients = 4;
  constexpr size_t kEnoughCoresToSpareTwo = 8;
  constexpr double kHighRate = 100'000;
  constexpr double kHarmfulShare = 0.8;
  constexpr Duration kTrial = std::chrono::milliseconds(20);

  const ring::Waiting waiting = WaitingFor(busy_clients, cores);
  // Just then all have a core, and a second thread would take one away.
  const bool fits_exactly = busy_clients + 1 == cores;
  const bool suits = busy_clients >= kManyClients && !fits_exactly &&
                     (waiting == ring::Waiting::kSpin || cores >= kEnoughCoresToSpareTwo);
  if (on_ && suits && now - measured_ < kTrial) return;
  const std::chrono::duration<double> time = now - std::exchange(measured_, now);
  const double rate =
      static_cast<double>(commands - std::exchange(commands_, commands)) / time.count();
  if (!on_) {
    rate_before_ = rate;
    next_pause_ = now + 50 * kTrial;
  }
  // Clients that poll on every core may not make way.
  if (waiting == ring::Waiting::kYield && rate < kHarmfulShare * rate_before_)
    next_try_ = now + 10 * kTrial;
  on_ = suits && rate >= kHighRate && now >= next_try_ && now < next_pause_;
}

}  // namespace stfd
