// The few algorithms that are compiled when the daemon is built.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stfd {

// The cubin of exactly this result of AlgorithmSource, if the daemon holds one for that GPU.
std::optional<std::string_view> PrecompiledImage(std::string_view source,
                                                 uint32_t compute_capability);

}  // namespace stfd
