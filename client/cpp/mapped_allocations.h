#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "stfd/types.h"
#include "stfd/v1/session.pb.h"

namespace stfd::detail {

// Maps each of the daemon's allocations once, however many buffers lie in it. Thread-safe.
class MappedAllocations {
 public:
  // `first_device` is the UUID of the daemon's.
  explicit MappedAllocations(std::string first_device) : first_device_(std::move(first_device)) {}

  // The buffer's first byte, which keeps the allocation mapped. `fd` is from its ticket.
  std::shared_ptr<std::byte> Map(const v1::BufferInfo& buffer, Accessibility accessibility, int fd);
  // Unmaps those that are mapped only in case of a next buffer.
  void Trim();

 private:
  using Key = std::pair<Accessibility, uint64_t>;

  const std::string first_device_;
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<std::byte>> by_key_;
  // The daemon puts small buffers into the same allocation again, even after it has been empty.
  std::map<Accessibility, std::shared_ptr<std::byte>> latest_small_;
};

}  // namespace stfd::detail
