// A forked child has the parent's sockets and shared memory, but none of its threads, and perhaps
// locks that those held. So nothing of this library works there, and nothing is torn down there.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "posix/unique_fd.h"

namespace stfd::detail {

// A Unix stream socket that no forked child keeps open, whoever closes it here. Invalid on failure,
// with errno set.
posix::UniqueFd OpenUninheritedSocket();

// For when threads begin to serve such a socket. Children before that are not affected.
void DisableInForkedChildren();

extern std::atomic<bool> in_forked_child;

// No system call, since every launch asks.
inline bool InForkedChild() { return in_forked_child.load(std::memory_order_relaxed); }

[[noreturn]] void ThrowForked();

inline void ThrowIfForked() {
  if (InForkedChild()) ThrowForked();
}

// As std::make_shared, but a forked child never destroys the object.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeUnforkable(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [](T* object) {
            if (!InForkedChild()) delete object;
          }};
}

}  // namespace stfd::detail
