#include "daemon/ops/algorithms/client_function.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace stfd::algorithms {
namespace {

// Statements that can end without a result would otherwise only draw a warning.
constexpr std::string_view kRequireReturn = R"(#ifdef __CUDACC_RTC__
#pragma nv_diag_error implicit_return_from_non_void_function
#else
#pragma GCC diagnostic error "-Wreturn-type"
#endif
)";

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The length of the comment, literal, word or single character that starts the text.
size_t TokenLength(std::string_view text) {
  const auto through = [&](std::string_view end) {
    return std::min(text.find(end, 2), text.size() - end.size()) + end.size();
  };
  if (text.starts_with("//")) return through("\n");
  if (text.starts_with("/*")) return through("*/");
  size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  const bool is_number = absl::ascii_isdigit(text[0]);
  while (IsWordCharacter(text[0]) && length < text.size() &&
         (IsWordCharacter(text[length]) || (is_number && text[length] == '\''))) {
    ++length;
  }
  return length;
}

}  // namespace

bool IsStatements(std::string_view text) {
  int depth = 0;
  bool returns = false;
  bool ended = false;
  std::string_view last;
  while (!(text = absl::StripLeadingAsciiWhitespace(text)).empty()) {
    const std::string_view token = text.substr(0, TokenLength(text));
    text.remove_prefix(token.size());
    if (token == "return" && depth == 0) return true;
    returns |= token == "return";
    depth += (token == "{") - (token == "}");
    ended |= token == ";" && depth == 0;
    if (token == ";" || token.starts_with("//") || token.starts_with("/*")) continue;
    // As an expression, all after its first statement would be skipped.
    if (ended) return true;
    last = token;
  }
  // Every return is within braces: those of a last statement, or of a lambda that is then called.
  return returns && last == "}";
}

std::string ClientFunction::Name() const { return absl::StrCat("stfd_task::stfd_", role); }

std::string ClientFunction::Declaration() const {
  return absl::StrCat("namespace stfd_task { static inline ", result, " stfd_", role, "(",
                      parameters, "); }\n");
}

std::string ClientFunction::Definition() const {
  return absl::StrCat(kRequireReturn, "inline ", result, " ", Name(), "(", parameters, ") {",
                      IsStatements(text) ? "" : " return", "\n#line 1 \"", role, "\"\n", text,
                      "\n;}\n");
}

}  // namespace stfd::algorithms
