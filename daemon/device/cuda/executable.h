#pragma once

#include <optional>

#include "daemon/device/cuda/beacons.h"
#include "daemon/device/cuda/courier.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

namespace stfd::cuda {

class Issuer;

// What this back end's queues launch.
class Launchable : public Executable {
 public:
  explicit Launchable(Priority priority) : priority_(priority) {}

  Priority priority() const { return priority_; }

  // `issuer` is that of the stream's queue.
  virtual absl::Status Launch(CUstream stream, Issuer& issuer) = 0;
  // Has the courier launch it instead. No ticket if that cannot be done now.
  virtual Courier::Ticket Send(CUstream /*stream*/) { return 0; }
  // Tells when the last launch has ended, if this executable can.
  virtual std::optional<Milestone> EndOfLastLaunch() const { return std::nullopt; }

 private:
  Priority priority_;
};

}  // namespace stfd::cuda
