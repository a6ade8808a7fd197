// Lets this process's own CUDA work address the daemon's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace stfd::detail::cuda {

// Maps a VMM allocation for the GPU with that UUID, until the last copy of the result is gone.
std::shared_ptr<std::byte> MapDeviceMemory(int fd, uint64_t size, const std::string& uuid);

// Lets all contexts address `memory` by its host address, until the last copy of the result is
// gone. Null if this process sees no GPU. A thread that has no context uses the GPU with that UUID,
// or else the first.
std::shared_ptr<void> RegisterHostMemory(std::span<std::byte> memory, const std::string& uuid);

}  // namespace stfd::detail::cuda
