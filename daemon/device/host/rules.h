#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "daemon/device/host/address_book.h"
#include "daemon/ir/node.h"

namespace stfd::host {

// What GPUs would refuse, or fault on. Threads could run all of it, and a planner's mistake would
// then show only on a machine with several GPUs.
class Rules {
 public:
  Rules(const AddressBook& addresses, size_t devices, bool peers)
      : addresses_(addresses), devices_(devices), peers_(peers) {}

  absl::Status CheckGraph(const NodeGraph& graph) const;
  absl::Status CheckNode(const Node& node) const;

 private:
  absl::Status Check(const KernelNode& node) const;
  absl::Status Check(const CopyNode& node) const;
  absl::Status Check(const FillNode& node) const;
  absl::Status Check(const StridedCopyNode& node) const;
  static absl::Status Check(const EmptyNode& node);
  absl::Status Check(const LoopNode& node) const;

  absl::Status CheckDevice(Place place) const;
  absl::Status CheckRange(const char* what, Place place, uint64_t address, uint64_t bytes) const;
  // Whether the device's kernels can address it.
  absl::Status CheckReach(const char* what, Place device, uint64_t address, uint64_t bytes) const;

  const AddressBook& addresses_;
  const size_t devices_;
  const bool peers_;
};

}  // namespace stfd::host
