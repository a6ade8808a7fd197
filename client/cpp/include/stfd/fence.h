#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace stfd {

namespace detail {
class Handle;
}  // namespace detail

// A value of a fence. It owns nothing, and is for the client that the Fence came from.
struct FencePoint {
  uint64_t fence = 0;
  uint64_t value = 0;
};

// A number that starts at 0, that its maker raises and that other clients wait for. Waits for
// values that it has not reached fail with kFenceBroken once the maker destroys it or leaves, or a
// command that was to raise it fails.
class Fence {
 public:
  Fence();
  Fence(std::unique_ptr<detail::Handle> handle, std::string token);
  Fence(Fence&&) noexcept;
  Fence& operator=(Fence&&) noexcept;
  ~Fence();

  // For Client::open_fence.
  const std::string& token() const { return token_; }
  FencePoint at(uint64_t value) const;

 private:
  std::unique_ptr<detail::Handle> handle_;
  std::string token_;
};

}  // namespace stfd
