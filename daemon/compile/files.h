#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stfd {

// At most `max_bytes` of a regular file; nothing if it cannot be read.
std::string ReadFile(const std::filesystem::path& path, size_t max_bytes);
// A new file is for its owner alone. False on failure, with errno set.
bool WriteFile(const std::filesystem::path& path, std::string_view bytes);

// The paths without links of those that exist, sorted, and without any that lies in another.
std::vector<std::filesystem::path> RealRoots(const std::vector<std::filesystem::path>& paths);
// Whether `path` is `root` or is below it. Both are real paths.
bool LiesIn(const std::filesystem::path& path, const std::filesystem::path& root);

}  // namespace stfd
