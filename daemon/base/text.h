// Makes text from clients and tools safe to pass on.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stfd {

// Valid UTF-8 of at most `max_bytes`, which Protobuf insists on. Bad bytes become '?'.
std::string ValidUtf8(std::string_view text, size_t max_bytes);

// In double quotes, on one line, shortened if long. For messages and logs.
std::string Quoted(std::string_view text);

}  // namespace stfd
