#include "posix/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace stfd::posix {
namespace {

size_t WithGuards(size_t size) {
  return (size + PageSize() - 1) / PageSize() * PageSize() + 2 * PageSize();
}

}  // namespace

size_t PageSize() {
  static const auto kSize = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return kSize;
}

UniqueFd CreateSealedMemfd(const char* name, size_t size) {
  UniqueFd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return {};
  }
  return fd;
}

Mapping Mapping::Shared(int fd, size_t size, uint64_t offset) {
  return Create(fd, size, offset, MAP_SHARED);
}

Mapping Mapping::Anonymous(size_t size) { return Create(-1, size, 0, MAP_PRIVATE | MAP_ANONYMOUS); }

Mapping Mapping::Create(int fd, size_t size, uint64_t offset, int flags) {
  void* reserved = mmap(nullptr, WithGuards(size), PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return {};
  Mapping mapping;
  mapping.data_ = static_cast<std::byte*>(reserved) + PageSize();
  mapping.size_ = size;
  if (mmap(mapping.data_, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd,
           static_cast<off_t>(offset)) == MAP_FAILED) {
    return {};
  }
  return mapping;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_ - PageSize(), WithGuards(size_));
}

void Mapping::Populate() const {
  constexpr int kPopulateForWriting = 23;  // MADV_POPULATE_WRITE, of Linux 5.14.
  if (madvise(data_, size_, kPopulateForWriting) == 0) return;
  for (size_t at = 0; at < size_; at += PageSize()) {
    // Another process may be using the page already, so the write must change nothing.
    __atomic_fetch_or(reinterpret_cast<uint32_t*>(data_ + at), 0, __ATOMIC_RELAXED);
  }
}

}  // namespace stfd::posix
