#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "daemon/device/cuda/band.h"
#include "daemon/device/cuda/beacons.h"
#include "daemon/device/cuda/builtins.h"
#include "daemon/device/cuda/courier.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/cuda/host_tasks.h"
#include "daemon/device/cuda/linear_algebra.h"
#include "daemon/device/cuda/stream_pool.h"

namespace stfd::cuda {

// What a graph or a queue needs of the whole machine, since its nodes may be anywhere.
struct Resources {
  struct OfDevice {
    Context context;
    ByPriority<Band> bands;
    Builtins builtins;
    std::unique_ptr<Beacons> beacons;
    ByPriority<std::unique_ptr<StreamPool>> streams;
    CUstream idle_stream = nullptr;  // To ask whether the context has faulted.
    std::unique_ptr<LinearAlgebra> algebra;
  };

  std::vector<OfDevice> devices;  // By Place.
  std::unique_ptr<HostWorkers> host;
  std::unique_ptr<Courier> courier = std::make_unique<Courier>();
  std::atomic<bool> congested = false;  // See Machine::SetCongested.
};

}  // namespace stfd::cuda
