#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace stfd {

// A base for what every launch allocates. Each thread keeps a few freed blocks of each size, which
// is quicker than malloc, above all past a kilobyte.
struct Recycled {
#ifndef __SANITIZE_ADDRESS__  // It must see every use after a free.
  static void* operator new(size_t bytes) {
    Shelf* shelf = ShelfFor(bytes);
    if (shelf == nullptr) return ::operator new(bytes);
    return shelf->count > 0 ? shelf->blocks[--shelf->count] : ::operator new(bytes | (kStep - 1));
  }

  static void operator delete(void* block, size_t bytes) {
    Shelf* shelf = ShelfFor(bytes);
    if (shelf == nullptr || shelf->count == shelf->blocks.size()) return ::operator delete(block);
    shelf->blocks[shelf->count++] = block;
  }

 private:
  static constexpr size_t kStep = 128;

  struct Shelf {
    size_t count;
    std::array<void*, 15> blocks;
  };

  // Never emptied: only the engine's thread uses them, and it lasts as long as its process.
  static Shelf* ShelfFor(size_t bytes) {
    static thread_local constinit std::array<Shelf, 32> shelves{};
    return bytes / kStep < shelves.size() ? &shelves[bytes / kStep] : nullptr;
  }
#endif
};

}  // namespace stfd
