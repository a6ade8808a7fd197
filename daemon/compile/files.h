#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace stfd {

// At most `max_bytes` of a regular file; nothing if it cannot be read.
std::string ReadFile(const std::filesystem::path& path, size_t max_bytes);
// A new file is for its owner alone. False on failure, with errno set.
bool WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace stfd
