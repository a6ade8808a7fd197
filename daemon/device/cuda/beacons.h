#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "daemon/device/cuda/builtin_arguments.h"
#include "daemon/device/cuda/driver.h"

namespace stfd::cuda {

// Passed once a word in pinned host memory has reached a value.
struct Milestone {
  uint64_t* word = nullptr;
  uint64_t value = 0;
};

// With a beacon, a graph counts its own launches in pinned host memory. That saves the driver call
// by which its stream would. Thread-safe.
class Beacons {
 public:
  // It counts on through all its owners.
  struct Beacon {
    BeaconArguments arguments{};
    uint64_t launches = 0;
  };

  static absl::StatusOr<std::unique_ptr<Beacons>> Create(Context context);
  explicit Beacons(Context context) : context_(context) {}
  Beacons(const Beacons&) = delete;
  Beacons& operator=(const Beacons&) = delete;
  ~Beacons();

  // Null if none is left.
  Beacon* Take();
  // Once its launches have ended.
  void GiveBack(Beacon& beacon);

 private:
  const Context context_;
  CUdeviceptr counts_ = 0;
  void* words_ = nullptr;
  std::vector<Beacon> all_;
  std::mutex mutex_;
  std::vector<Beacon*> idle_;
};

}  // namespace stfd::cuda
