#include "daemon/compile/includes.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace stfd {
namespace {

// Whether the word after this text can be a directive, or the end of __has_include.
bool OpensDirective(std::string_view before) {
  before = before.substr(0, before.find_last_not_of(" \t\f\v") + 1);
  return before.ends_with('#') || before.ends_with("%:") || before.ends_with("*/") ||
         before.ends_with("__has_");
}

// False also where a macro gives the name.
bool NamesFileInFolder(std::string_view operand) {
  absl::ConsumePrefix(&operand, "_next");
  operand.remove_prefix(std::min(operand.find_first_not_of(" \t("), operand.size()));
  if (!operand.starts_with('<') && !operand.starts_with('"')) return false;
  const size_t end = operand.find(operand.front() == '<' ? '>' : '"', 1);
  return end != std::string_view::npos && StaysInFolder(operand.substr(1, end - 1));
}

}  // namespace

bool StaysInFolder(std::string_view path) {
  return !path.starts_with('/') && path != ".." && !path.starts_with("../") &&
         !path.ends_with("/..") && !absl::StrContains(path, "/../");
}

bool ReadsForeignFiles(std::string_view text, bool for_host) {
  constexpr size_t kLongestPath = 4096;  // Keeps the search linear.
  const std::string spliced = absl::StrReplaceAll(text, {{"\\\n", ""}, {"\\\r\n", ""}});
  const std::string_view all = spliced;
  for (const std::string_view word : {"include", "import", "embed"}) {
    for (size_t at = all.find(word); at != std::string_view::npos; at = all.find(word, at + 1)) {
      if (OpensDirective(all.substr(0, at)) &&
          (for_host || !NamesFileInFolder(all.substr(at + word.size(), kLongestPath)))) {
        return true;
      }
    }
  }
  // The host's assembler reads files too.
  return for_host && (absl::StrContains(all, ".incbin") || absl::StrContains(all, ".include"));
}

bool ReadsForeignFiles(const SourceUnit& unit) {
  const auto reads = [](std::string_view text) { return ReadsForeignFiles(text, false); };
  return reads(unit.text) || std::ranges::any_of(unit.defines, reads) ||
         std::ranges::any_of(unit.headers, reads, &SourceUnit::Header::text);
}

}  // namespace stfd
