#include "daemon/compile/includes.h"

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace stfd {
namespace {

// Whether the word after this text can be a directive, or the end of __has_include.
bool OpensDirective(std::string_view before) {
  before = before.substr(0, before.find_last_not_of(" \t\f\v") + 1);
  return before.ends_with('#') || before.ends_with("%:") || before.ends_with("*/") ||
         before.ends_with("__has_");
}

}  // namespace

bool MayIncludeFiles(std::string_view text) {
  const std::string spliced = absl::StrReplaceAll(text, {{"\\\n", ""}, {"\\\r\n", ""}});
  const std::string_view all = spliced;
  for (const std::string_view word : {"include", "import", "embed"}) {
    for (size_t at = all.find(word); at != std::string_view::npos; at = all.find(word, at + 1)) {
      if (OpensDirective(all.substr(0, at))) return true;
    }
  }
  // The assembler reads files too.
  return absl::StrContains(all, ".incbin") || absl::StrContains(all, ".include");
}

}  // namespace stfd
