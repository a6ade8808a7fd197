#include "daemon/base/text.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "utf8_validity.h"

namespace stfd {

std::string ValidUtf8(std::string_view text, size_t max_bytes) {
  const bool cut = text.size() > max_bytes;
  text = text.substr(0, max_bytes);
  std::string result;
  while (true) {
    const size_t valid = utf8_range::SpanStructurallyValid(text);
    result.append(text.substr(0, valid));
    text.remove_prefix(valid);
    constexpr size_t kLongestCharacter = 4;
    if (text.empty() || (cut && text.size() < kLongestCharacter)) return result;
    result.push_back('?');
    text.remove_prefix(1);
  }
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(ValidUtf8(text, kMaxBytes)),
                      text.size() > kMaxBytes ? "...\"" : "\"");
}

}  // namespace stfd
