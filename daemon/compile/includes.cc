#include "daemon/compile/includes.h"

#include <string>

#include "absl/strings/match.h"

namespace stfd {
namespace {

// Whether the word after this text can be a directive, or the end of __has_include.
bool OpensDirective(std::string_view before) {
  before = before.substr(0, before.find_last_not_of(" \t\f\v") + 1);
  return before.ends_with('#') || before.ends_with("%:") || before.ends_with("*/") ||
         before.ends_with("__has_");
}

// GCC allows spaces after the backslash.
std::string JoinContinuedLines(std::string_view text) {
  std::string joined;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      const size_t end = text.find_first_not_of(" \t\f\v\r", at + 1);
      if (end != std::string_view::npos && text[end] == '\n') {
        at = end;
        continue;
      }
    }
    joined += text[at];
  }
  return joined;
}

}  // namespace

bool MayIncludeFiles(std::string_view text) {
  const std::string spliced = JoinContinuedLines(text);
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
