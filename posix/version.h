#pragma once

#include <cstdint>

namespace stfd {

inline constexpr const char* kDaemonVersion = "0.1.0";
inline constexpr uint32_t kProtocolVersion = 1;

}  // namespace stfd
