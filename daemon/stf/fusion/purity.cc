#include "daemon/stf/fusion/purity.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace stfd {
namespace {

using namespace std::string_view_literals;

constexpr std::array kImpureWords = {
    "threadIdx"sv, "blockIdx"sv,        "blockDim"sv, "gridDim"sv,  "static"sv,
    "extern"sv,    "thread_local"sv,    "asm"sv,      "volatile"sv, "printf"sv,
    "assert"sv,    "clock"sv,           "clock64"sv,  "malloc"sv,   "free"sv,
    "new"sv,       "delete"sv,          "throw"sv,    "memcpy"sv,   "memset"sv,
    "spare"sv,     "reinterpret_cast"sv};
constexpr std::array kImpurePrefixes = {"_"sv, "atomic"sv, "stfd_"sv, "STFD_"sv};
constexpr std::array kLoopWords = {"for"sv, "while"sv, "goto"sv};
// Other spellings of braces and of #.
constexpr std::array kDigraphs = {"<%"sv, "%>"sv, "%:"sv};

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Such as __expf and __fmul_rn.
bool IsArithmeticIntrinsic(std::string_view word) {
  if (!word.starts_with("__") || word.starts_with("__builtin")) return false;
  return word.ends_with('f') || word.ends_with("_rn") || word.ends_with("_rz") ||
         word.ends_with("_ru") || word.ends_with("_rd") || word.starts_with("__popc") ||
         word.starts_with("__clz") || absl::StrContains(word, "_as_");
}

bool IsImpure(std::string_view word) {
  const auto begins = [&](std::string_view prefix) { return word.starts_with(prefix); };
  return std::ranges::count(kImpureWords, word) > 0 ||
         (std::ranges::any_of(kImpurePrefixes, begins) && !IsArithmeticIntrinsic(word));
}

// 0 if none begins here, and npos if it does not end.
size_t CommentLength(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find_first_of("\r\n"), text.size());
  if (!text.starts_with("/*")) return 0;
  const size_t end = text.find("*/", 2);
  return end == std::string_view::npos ? end : end + 2;
}

}  // namespace

Purity PurityOf(std::string_view source) {
  // A longer one would gain little, and take long to compile once more.
  constexpr size_t kMaxBytes = 4096;
  if (source.size() > kMaxBytes || absl::StrContains(source, '\\') ||
      absl::StrContains(source, "??")) {
    return Purity::kUnknown;
  }
  Purity purity = Purity::kPure;
  int depth = 0;
  char previous = 0;
  for (size_t length = 0; !source.empty(); source.remove_prefix(length)) {
    length = CommentLength(source);
    if (length == std::string_view::npos) return Purity::kUnknown;
    if (length > 0) continue;
    const char c = source.front();
    length =
        std::max<size_t>(std::ranges::find_if_not(source, IsWordCharacter) - source.begin(), 1);
    const std::string_view word = source.substr(0, length);
    depth += static_cast<int>(c == '{') - static_cast<int>(c == '}');
    const bool casts_to_pointer = previous == '*' && c == ')';
    if (depth < 0 || casts_to_pointer || !absl::ascii_isascii(c) || c == '#' || c == '"' ||
        c == '\'' || std::ranges::count(kDigraphs, source.substr(0, 2)) > 0 || IsImpure(word)) {
      return Purity::kUnknown;
    }
    if (std::ranges::count(kLoopWords, word) > 0) purity = Purity::kPureWithLoop;
    if (!absl::ascii_isspace(c)) previous = c;
  }
  return depth == 0 ? purity : Purity::kUnknown;
}

uint32_t CostlyCallsIn(std::string_view source) {
  constexpr std::array kCheap = {"if"sv,   "fma"sv,   "fmaf"sv,  "min"sv,   "max"sv,
                                 "fmin"sv, "fminf"sv, "fmax"sv,  "fmaxf"sv, "abs"sv,
                                 "fabs"sv, "fabsf"sv, "float"sv, "double"sv};
  uint32_t calls = 0;
  std::string_view last_word;
  for (size_t length = 0; !source.empty(); source.remove_prefix(length)) {
    length = std::ranges::find_if_not(source, IsWordCharacter) - source.begin();
    if (length > 0) {
      last_word = source.substr(0, length);
      continue;
    }
    length = 1;
    if (source[0] == '(' && !last_word.empty() && std::ranges::count(kCheap, last_word) == 0)
      ++calls;
    if (!absl::ascii_isspace(source[0])) last_word = {};
  }
  return calls;
}

}  // namespace stfd
