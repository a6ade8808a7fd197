// A list of byte strings as one: each follows its length, in 8 little-endian bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stfd {

using Fields = std::vector<std::string>;

std::string PackFields(const Fields& fields);
// Nothing if a length points past the end.
std::optional<Fields> UnpackFields(std::string_view bytes);

}  // namespace stfd
