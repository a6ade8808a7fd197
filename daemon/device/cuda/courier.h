#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "absl/status/status.h"
#include "daemon/base/side_thread.h"
#include "daemon/device/cuda/driver.h"

namespace stfd::cuda {

// Launches graphs on a second thread, while the one that sent them goes on with the next. Whoever
// else uses such a graph, or adds to its stream, must first await the launch's ticket.
class Courier {
 public:
  using Ticket = uint64_t;  // 0 for none.

  // See Machine::SetHurried.
  void ServeThisThread(bool serve) {
    sender_ = serve ? std::this_thread::get_id() : std::thread::id();
    if (!serve) core_ = -1;
  }
  int core() const { return core_; }  // Of its last launch, or -1.

  // No ticket if the caller must launch it. `context` lasts as long as this object.
  Ticket Send(const Context& context, CUgraphExec graph, CUstream stream);
  // From any thread: returns once the driver has that launch, and says whether it has.
  absl::Status Await(Ticket ticket) const { return ticket == 0 ? absl::OkStatus() : Wait(ticket); }
  // A launch that the driver refuses has been promised already, so the error is kEngineLost.
  absl::Status CheckHealth() const;

 private:
  struct Launch {
    const Context* context = nullptr;
    CUgraphExec graph = nullptr;
    CUstream stream = nullptr;
  };

  absl::Status Wait(Ticket ticket) const;
  void Deliver(const Launch& launch);

  std::atomic<std::thread::id> sender_;
  std::atomic<CUresult> refusal_ = CUDA_SUCCESS;
  std::atomic<int> core_ = -1;
  SideThread<Launch> thread_{[this](const Launch& launch) { Deliver(launch); }};
};

}  // namespace stfd::cuda
