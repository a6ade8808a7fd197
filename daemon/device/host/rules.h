#pragma once

#include <cstddef>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "daemon/device/host/address_book.h"
#include "daemon/ir/node.h"

namespace stfd::host {

// What GPUs would refuse, or fault on. Threads could run all of it, and a planner's mistake would
// then show only on a machine with several GPUs. Thread-safe.
class Rules {
 public:
  Rules(const AddressBook& addresses, size_t devices, bool peers)
      : addresses_(addresses), devices_(devices), peers_(peers) {}

  // Nodes of other calls are refused: a GPU would freeze while their kernels load.
  absl::Status NotePrepared(const LibraryCall& call);

  absl::Status CheckGraph(const NodeGraph& graph) const;
  absl::Status CheckNode(const Node& node) const;

 private:
  // With this many, every call passes for prepared.
  static constexpr size_t kMaxPrepared = 1 << 16;

  absl::Status Check(const KernelNode& node) const;
  absl::Status Check(const CopyNode& node) const;
  absl::Status Check(const FillNode& node) const;
  absl::Status Check(const StridedCopyNode& node) const;
  static absl::Status Check(const EmptyNode& node);
  absl::Status Check(const LoopNode& node) const;
  absl::Status Check(const LibraryNode& node) const;

  bool IsPrepared(const LibraryCall& call) const;
  absl::Status CheckDevice(Place place) const;
  absl::Status CheckRange(const char* what, Place place, uint64_t address, uint64_t bytes) const;
  // Whether the device's kernels can address it.
  absl::Status CheckReach(const char* what, Place device, uint64_t address, uint64_t bytes) const;

  const AddressBook& addresses_;
  const size_t devices_;
  const bool peers_;
  mutable std::mutex mutex_;
  absl::flat_hash_set<LibraryCall> prepared_;
};

}  // namespace stfd::host
