#include "daemon/ops/algorithms/precompiled.h"

namespace stfd {

std::optional<std::string_view> PrecompiledImage(std::string_view, uint32_t) {
  return std::nullopt;
}

}  // namespace stfd
