#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace stfd::posix {

// As nvidia-smi prints it. Clients and the daemon name GPUs by this, since their numbers may
// differ.
inline std::string GpuUuid(std::span<const char, 16> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at == 0 || at == 4 || at == 6 || at == 8 || at == 10) text += '-';
    const auto byte = static_cast<unsigned char>(bytes[at]);
    text += kDigits[byte / 16];
    text += kDigits[byte % 16];
  }
  return text;
}

}  // namespace stfd::posix
