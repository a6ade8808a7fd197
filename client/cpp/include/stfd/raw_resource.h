// The part of stfd/memory_resource.h that needs no CCCL. Use that header instead.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "stfd/client.h"

namespace stfd::detail {

// One kind of one client's memory. Copies are equal. Thread-safe.
class Resource {
 public:
  // Device memory is on `device`, or else on the first.
  Resource(Client& client, Accessibility accessibility, const std::optional<Device>& device);
  // There is no move, because a container that has been moved from may allocate again.
  Resource(const Resource&) = default;
  Resource& operator=(const Resource&) = default;

  void* allocate(size_t bytes, size_t alignment) const;
  void deallocate(void* pointer, std::optional<CUstream_st*> stream) const noexcept;
  AnyView view(const void* pointer, DataType type, const Extents& shape) const;
  void trim() const;

  bool operator==(const Resource&) const = default;

 private:
  std::shared_ptr<Heap> heap_;
  Accessibility accessibility_;
  std::string device_;  // Empty for host memory.
};

}  // namespace stfd::detail
