// Whether source text can read a file that its key in the module store does not cover. NVRTC does
// not tell what it has read, so the text is searched. In doubt, the answer is yes.
#pragma once

#include <string_view>

#include "daemon/compile/source_unit.h"

namespace stfd {

// A relative path without "..".
bool StaysInFolder(std::string_view path);

// On a GPU, the include folders are covered. For the host, the system's are not.
bool ReadsForeignFiles(std::string_view text, bool for_host);
bool ReadsForeignFiles(const SourceUnit& unit);

}  // namespace stfd
