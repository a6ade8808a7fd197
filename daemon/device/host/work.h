// What each kind of node does, on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/ir/node.h"

namespace stfd::host {

// Host memory and the host back end's device memory are both plain addresses.
template <typename T = std::byte>
T* PointerTo(uint64_t address) {
  return reinterpret_cast<T*>(address);
}

// Does nothing for a loop.
void Execute(const Node& node);

// Whether the body is to run: first, or again. If not, the loop has been tallied.
bool EnterLoop(const LoopNode& loop);
bool EndRound(const LoopNode& loop);

}  // namespace stfd::host
