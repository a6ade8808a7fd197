#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "posix/unique_fd.h"

namespace stfd::posix {

size_t PageSize();

// A memfd whose size can never change, so that whoever maps it cannot be sent SIGBUS.
// Invalid on failure, with errno set.
UniqueFd CreateSealedMemfd(const char* name, size_t size);

// Owns a readable and writable mapping. It lies between two inaccessible pages, so that running
// off either end faults instead of reaching a neighbour. Invalid on failure, with errno set.
class Mapping {
 public:
  static Mapping Shared(int fd, size_t size, uint64_t offset = 0);
  static Mapping Anonymous(size_t size);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  explicit operator bool() const { return data_ != nullptr; }

  // Takes the page faults now instead of at first use.
  void Populate() const;

 private:
  static Mapping Create(int fd, size_t size, uint64_t offset, int flags);

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace stfd::posix
