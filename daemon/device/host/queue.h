// Runs graphs on threads.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "daemon/base/worker_pool.h"
#include "daemon/device/device.h"

namespace stfd::host {

// Host memory and the host back end's device memory are both plain addresses.
inline std::byte* PointerTo(uint64_t address) { return reinterpret_cast<std::byte*>(address); }

std::unique_ptr<Executable> MakeExecutable(const Topology& topology, std::span<const Node> nodes);

std::unique_ptr<Queue> MakeQueue(WorkerPool& threads, std::function<void()> progressed);

}  // namespace stfd::host
