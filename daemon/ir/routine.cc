#include "daemon/ir/routine.h"

#include <array>

namespace stfd {

std::string_view NameOf(Routine routine) {
  constexpr std::array kNames = {
      "",     "reduce", "segmented_reduce", "arg_reduce", "scan",   "scan_by_key",
      "sort", "select", "histogram",        "spmv",       "matmul", "syrk",
      "trsm", "potrf"};
  return kNames[static_cast<size_t>(routine)];
}

}  // namespace stfd
