#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "stfd/stfd.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {

// Shows that work overlaps, and holds work back, without measuring time. A task raises the flag of
// its seat and spins until that of another seat is raised, by a task or by the test. It declares
// only its own seat, so the daemon sees no hazard, and it gives up after a few seconds.
//
// Loading code and releasing borrowed memory wait for an idle device, so prepare all graphs before
// launching one that spins. The clients must outlive this object.
class Rendezvous {
 public:
  static constexpr int kSeats = 16;
  static constexpr int kTest = kSeats - 1;  // The test's own seat.

  // A task's patience is `stretch` times the usual.
  explicit Rendezvous(int64_t stretch = 1) : stretch_(stretch) {}

  // `held` is an int32 vector that the task claims to use, to make other work depend on it.
  TaskRef Add(Client& client, Graph& graph, int seat, int awaited,
              const std::optional<Use>& held = std::nullopt);

  // Raises the flag of kTest.
  void Open();
  // Whether the seat's task starts within kPatience.
  bool Arrives(int seat) const;
  // Of a task that has ended: whether it saw the flag that it waited for.
  bool Met(int seat) const;
  // Between launches.
  void Reset();

 private:
  static constexpr int kSeatWords = 32;  // Arrived, met, and padding to a cache line.

  int32_t& Word(int seat, int index) const { return memory_.words()[seat * kSeatWords + index]; }

  int64_t stretch_;
  SharedMemory memory_{size_t{kSeats} * kSeatWords};
  std::map<uint64_t, Array<int32_t>> lent_;  // By client.
};

}  // namespace stfd::test
