#pragma once

#include <string_view>

namespace stfd {

// What goes before all generated source: types, mathematics and array access.
std::string_view Prelude();

}  // namespace stfd
