#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <system_error>

#include "posix/mapping.h"
#include "posix/unique_fd.h"
#include "stfd/client.h"

namespace stfd::test {

// Zeroed words in a memfd, which the test maps and any number of clients may lend to a daemon.
class SharedMemory {
 public:
  explicit SharedMemory(size_t words)
      : file_(posix::CreateSealedMemfd("stfd-test", words * sizeof(int32_t))),
        mapping_(posix::Mapping::Shared(file_.get(), words * sizeof(int32_t))),
        words_(reinterpret_cast<int32_t*>(mapping_.data()), words) {
    if (!mapping_) throw std::system_error(errno, std::generic_category(), "mapping a memfd");
  }

  MemfdMemory memfd() const { return {file_.get()}; }
  std::span<int32_t> words() const { return words_; }

  Array<int32_t> Lend(Client& client, int64_t first, int64_t count) const {
    return {client.borrow(memfd(), first * sizeof(int32_t), count * sizeof(int32_t),
                          Accessibility::kBoth),
            {count}};
  }

 private:
  posix::UniqueFd file_;
  posix::Mapping mapping_;
  std::span<int32_t> words_;
};

}  // namespace stfd::test
