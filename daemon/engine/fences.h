// Counters by which one client's commands wait for another's. Only the engine's thread uses them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace stfd {

struct Fence {
  std::string token;
  uint64_t owner = 0;  // A client's id.
  uint64_t value = 0;
  uint64_t promised = 0;  // The highest value that its owner has sent a command for.
  std::string broken_by;  // Why it will rise no further; empty while it may.

  void Break(std::string_view why) {
    if (broken_by.empty()) broken_by = why;
  }
};

// The right to raise a fence. Its owner and the commands that will use it hold it.
class FenceRight {
 public:
  explicit FenceRight(std::shared_ptr<Fence> fence) : fence_(std::move(fence)) {}
  FenceRight(const FenceRight&) = delete;
  FenceRight& operator=(const FenceRight&) = delete;
  ~FenceRight() { fence_->Break("its owner released it"); }

  Fence& fence() const { return *fence_; }

 private:
  std::shared_ptr<Fence> fence_;
};

// What a client's id names.
struct FenceHandle {
  std::shared_ptr<Fence> fence;
  std::shared_ptr<FenceRight> right;  // Of its owner.
};

struct FenceWait {
  std::shared_ptr<const Fence> fence;
  uint64_t value = 0;
};

// What is to happen to fences once a command and all before it have ended.
class FenceSignals {
 public:
  void Add(std::shared_ptr<FenceRight> right, uint64_t value);
  // The command failed, so it breaks them instead.
  void Spoil();
  // Takes over those of a later command, which has ended first.
  void Append(FenceSignals later);
  void Fire() const;
  bool empty() const { return signals_.empty(); }

 private:
  struct Signal {
    std::shared_ptr<FenceRight> right;
    uint64_t value = 0;
    bool breaks = false;  // After reaching the value.
  };

  void Merge(Signal signal);

  std::vector<Signal> signals_;  // One per fence.
};

// Finds fences by token. It outlives them.
class FenceRegistry {
 public:
  FenceHandle Create(uint64_t owner);
  absl::StatusOr<FenceHandle> Open(const std::string& token) const;

 private:
  absl::flat_hash_map<std::string, std::weak_ptr<Fence>> by_token_;
};

}  // namespace stfd
