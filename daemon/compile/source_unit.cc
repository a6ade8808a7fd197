#include "daemon/compile/source_unit.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/compile/fields.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

absl::Status CheckOneLine(std::string_view what, std::string_view text, uint64_t max_bytes) {
  RETURN_IF_ERROR(CheckLimit(absl::StrCat("bytes in a ", what), text.size(), max_bytes));
  const std::string_view stripped = absl::StripAsciiWhitespace(text);
  if (stripped.empty()) return Invalid("a ", what, " is empty");
  if (std::ranges::any_of(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; }))
    return Invalid("the ", what, " ", Quoted(text), " has a line break or a control character");
  if (stripped.ends_with('\\'))
    return Invalid("the ", what, " ", Quoted(text), " ends in a backslash");
  return absl::OkStatus();
}

absl::Status CheckDefine(std::string_view define) {
  RETURN_IF_ERROR(CheckOneLine("define", define, limits::kKernelNameBytes));
  std::string_view name = define.substr(0, define.find('='));
  if (name.ends_with(')')) name = name.substr(0, name.find('('));  // It has parameters.
  if (name.empty() || absl::ascii_isdigit(name.front()) ||
      !std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    return Invalid("the define ", Quoted(define),
                   " is neither NAME nor NAME=VALUE, where NAME is an identifier");
  }
  return absl::OkStatus();
}

bool StaysInFolder(std::string_view path) {
  return !path.starts_with('/') && path != ".." && !path.starts_with("../") &&
         !path.ends_with("/..") && !absl::StrContains(path, "/../");
}

absl::Status CheckHeader(const SourceUnit::Header& header) {
  RETURN_IF_ERROR(CheckOneLine("header name", header.name, limits::kNameBytes));
  if (!StaysInFolder(header.name) || header.name.find_first_of("<>\"\\") != std::string::npos) {
    return Invalid("the header name ", Quoted(header.name),
                   " must be a relative path without \"..\", quotes, brackets or backslashes");
  }
  if (absl::StrContains(header.text, '\0'))
    return Invalid("the header ", Quoted(header.name), " has a zero byte");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSourceUnit(const SourceUnit& unit) {
  RETURN_IF_ERROR(CheckLimit("defines", unit.defines.size(), limits::kDefines));
  RETURN_IF_ERROR(CheckLimit("headers", unit.headers.size(), limits::kHeaders));
  RETURN_IF_ERROR(
      CheckLimit("name expressions", unit.name_expressions.size(), limits::kNameExpressions));
  for (const std::string& define : unit.defines) RETURN_IF_ERROR(CheckDefine(define));
  for (const std::string& expression : unit.name_expressions)
    RETURN_IF_ERROR(CheckOneLine("name expression", expression, limits::kKernelNameBytes));
  if (!unit.name.empty())
    RETURN_IF_ERROR(CheckOneLine("source name", unit.name, limits::kNameBytes));

  size_t bytes = unit.text.size();
  std::set<std::string_view> names;
  for (const SourceUnit::Header& header : unit.headers) {
    RETURN_IF_ERROR(CheckHeader(header));
    if (!names.insert(header.name).second)
      return Invalid("two headers are named ", Quoted(header.name));
    bytes += header.text.size();
  }
  return CheckLimit("bytes of source", bytes, limits::kSourceBytes);
}

Digest DigestOf(const SourceUnit& unit) {
  Digest digest = Digest::Of("cuda source").With(unit.text);
  if (!unit.HasOptions()) return digest;
  digest = digest.With(PackFields(unit.defines)).With(PackFields(unit.name_expressions));
  for (const SourceUnit::Header& header : unit.headers)
    digest = digest.With(header.name).With(header.text);
  return digest.With(unit.name);
}

}  // namespace stfd
