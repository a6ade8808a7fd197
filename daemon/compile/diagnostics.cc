#include "daemon/compile/diagnostics.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/base/text.h"

namespace stfd {
namespace {

constexpr size_t kMaxErrorBytes = 1024;

size_t FindAny(std::string_view line, std::initializer_list<std::string_view> marks) {
  size_t first = std::string_view::npos;
  for (const std::string_view mark : marks) first = std::min(first, line.find(mark));
  return first;
}

// Indented lines quote source text, and a warning may speak of errors.
bool IsError(std::string_view line) {
  return !line.starts_with(' ') &&
         FindAny(line, {": error", ": fatal error", ": catastrophic error", ": Error", "; error",
                        "ptxas error", "ptxas fatal", ": undefined reference"}) <
             FindAny(line, {": warning", ": note", ": remark"});
}

// `details` is what follows the error, up to the empty line that ends it.
std::string Summarise(std::string_view error, std::string_view details) {
  // NVRTC compiles name expressions as pragmas in a file of its own.
  constexpr std::string_view kPragma = "#pragma nv_mangled_name ";
  if (const size_t pragma = details.find(kPragma); error.starts_with("__nv_name_map") &&
                                                   pragma != std::string_view::npos &&
                                                   absl::StrContains(error, ':')) {
    const std::string_view rest = details.substr(pragma + kPragma.size());
    return absl::StrCat("name expression ", Quoted(rest.substr(0, rest.find('\n'))),
                        ValidUtf8(error.substr(error.find(':')), kMaxErrorBytes));
  }
  std::string summary = ValidUtf8(error, kMaxErrorBytes);
  // The outermost instantiation comes last.
  const size_t use = details.rfind("\" at line ");
  if (use != std::string_view::npos) {
    const std::string_view place = details.substr(use + 2, details.find('\n', use) - use - 2);
    absl::StrAppend(&summary, " (instantiated ", ValidUtf8(place, kMaxErrorBytes), ")");
  }
  return summary;
}

}  // namespace

std::string FirstError(std::string_view log) {
  for (const std::string_view line : absl::StrSplit(log, '\n')) {
    if (!IsError(line)) continue;
    const std::string_view rest = log.substr(line.end() - log.begin());
    return Summarise(line, rest.substr(0, rest.find("\n\n")));
  }
  return ValidUtf8(log.substr(0, log.find('\n')), kMaxErrorBytes);
}

}  // namespace stfd
