// Memory for what every launch makes, so that a warm one never calls malloc.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <new>
#include <utility>
#include <vector>

namespace stfd {

// Lists of freed blocks, by size. A thread has them while it has one of these objects. Blocks may
// be freed on any thread.
class Recycler {
 public:
  Recycler() {
#ifndef __SANITIZE_ADDRESS__  // It must see every use after a free.
    of_thread = this;
#endif
  }
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler() {
    of_thread = nullptr;
    for (Block* block : shelves_) {
      while (block != nullptr) ::operator delete(std::exchange(block, block->next));
    }
  }

  static void* Allocate(size_t bytes) {
    Recycler* self = of_thread;
    if (self == nullptr || bytes >= kLargeBytes || self->shelves_[bytes / kStep] == nullptr)
      return ::operator new(Rounded(bytes));
    Block*& first = self->shelves_[bytes / kStep];
    self->kept_bytes_ -= Rounded(bytes);
    return std::exchange(first, first->next);
  }

  static void Free(void* memory, size_t bytes) {
    Recycler* self = of_thread;
    if (self == nullptr || bytes >= kLargeBytes || self->kept_bytes_ >= kMaxKeptBytes)
      return ::operator delete(memory);
    Block*& first = self->shelves_[bytes / kStep];
    self->kept_bytes_ += Rounded(bytes);
    first = new (memory) Block{first};
  }

 private:
  static constexpr size_t kStep = 64;
  static constexpr size_t kLargeBytes = 16 << 10;
  static constexpr size_t kMaxKeptBytes = 2 << 20;

  struct Block {
    Block* next;
  };

  static size_t Rounded(size_t bytes) { return bytes | (kStep - 1); }

  static inline thread_local constinit Recycler* of_thread = nullptr;

  std::array<Block*, kLargeBytes / kStep> shelves_{};
  size_t kept_bytes_ = 0;
};

// A base for objects that `new` takes from there.
struct Recycled {
  static void* operator new(size_t bytes) { return Recycler::Allocate(bytes); }
  static void operator delete(void* memory, size_t bytes) { Recycler::Free(memory, bytes); }
};

template <typename T>
struct RecyclingAllocator {
  // NOLINTBEGIN(readability-identifier-naming,bugprone-sizeof-expression): the standard's names.
  using value_type = T;

  RecyclingAllocator() = default;
  template <typename Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(Recycler::Allocate(count * sizeof(T))); }
  void deallocate(T* memory, size_t count) { Recycler::Free(memory, count * sizeof(T)); }
  // NOLINTEND(readability-identifier-naming,bugprone-sizeof-expression)

  bool operator==(const RecyclingAllocator&) const = default;
};

template <typename T>
using RecycledDeque = std::deque<T, RecyclingAllocator<T>>;
template <typename T>
using RecycledVector = std::vector<T, RecyclingAllocator<T>>;

}  // namespace stfd
