#pragma once

#include <string_view>

namespace stfd {

// Whether source text may make the host's compiler read a file. In doubt, the answer is yes.
bool MayIncludeFiles(std::string_view text);

}  // namespace stfd
