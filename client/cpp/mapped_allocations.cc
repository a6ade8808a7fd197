#include "client/cpp/mapped_allocations.h"

#include <sys/stat.h>

#include "client/cpp/cuda_memory.h"
#include "posix/mapping.h"
#include "stfd/error.h"

namespace stfd::detail {
namespace {

constexpr uint64_t kLargestSpareMapping = 4 << 20;

struct HostAllocation {
  posix::Mapping mapping;
  std::shared_ptr<void> registration;  // Ends before the mapping does.
};

std::shared_ptr<std::byte> MapHostMemory(int fd, uint64_t size, Accessibility accessibility,
                                         const std::string& gpu) {
  const auto host = std::make_shared<HostAllocation>(posix::Mapping::Shared(fd, size));
  if (!host->mapping) {
    throw Error(ErrorCode::kOutOfMemory,
                "cannot map " + std::to_string(size) + " bytes into this process");
  }
  if (accessibility == Accessibility::kBoth)
    host->registration = cuda::RegisterHostMemory({host->mapping.data(), size}, gpu);
  return {host, host->mapping.data()};
}

}  // namespace

std::shared_ptr<std::byte> MappedAllocations::Map(const v1::BufferInfo& buffer,
                                                  Accessibility accessibility, int fd) {
  const bool on_host = accessibility != Accessibility::kDevice;
  struct stat file{};
  if (on_host && fstat(fd, &file) != 0)
    throw Error(ErrorCode::kInternal, "cannot find the size of the daemon's memory");
  const Key key{accessibility, on_host ? file.st_ino : buffer.map_key()};
  const uint64_t size = on_host ? file.st_size : buffer.map_size_bytes();

  std::shared_ptr<std::byte> replaced;  // Unmapped once the lock is free, since that may wait.
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::byte> start = by_key_[key].lock();
  if (start == nullptr) {
    std::erase_if(by_key_, [](const auto& entry) { return entry.second.expired(); });
    start = on_host ? MapHostMemory(fd, size, accessibility, first_device_)
                    : cuda::MapDeviceMemory(fd, size, buffer.device());
    by_key_[key] = start;
  }
  if (size <= kLargestSpareMapping) replaced = std::exchange(latest_small_[accessibility], start);
  return {start, start.get() + buffer.map_offset_bytes()};
}

void MappedAllocations::Trim() {
  decltype(latest_small_) spare;
  const std::scoped_lock lock(mutex_);
  spare.swap(latest_small_);
}

}  // namespace stfd::detail
