#include "client/stfctl/text.h"

#include <array>
#include <bit>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace stfd::ctl {
namespace {

struct Character {
  uint32_t code = 0;
  size_t bytes = 0;
};

// Nothing if the text does not start with well-formed UTF-8.
std::optional<Character> FirstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  uint32_t code = lead & (0x7f >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = (code << 6) | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 3> kSmallest = {0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kSmallest[bytes - 2] || code > 0x10ffff || surrogate) return std::nullopt;
  return Character{code, bytes};
}

bool IsControl(uint32_t code) { return code < 0x20 || (code >= 0x7f && code <= 0x9f); }

// Line separators, and the marks that change the direction of writing.
bool MovesText(uint32_t code) {
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::optional<Character> next = FirstCharacter(text);
    const size_t bytes = next ? next->bytes : 1;
    if (!next || (bytes == 1 && IsControl(next->code))) {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(text.front()));
    } else if (IsControl(next->code) || MovesText(next->code)) {
      absl::StrAppendFormat(&result, "\\u%04x", next->code);
    } else {
      result += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return result;
}

std::string PrintableLines(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                       [](std::string* out, std::string_view line) { *out += Printable(line); });
}

std::string HumanBytes(uint64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1023.95; ++unit) value /= 1024;
  return absl::StrFormat("%.1f %s", value, kUnits[unit]);
}

std::string HumanNanoseconds(uint64_t time) {
  if (time < 1000) return absl::StrFormat("%d ns", time);
  double value = static_cast<double>(time) / 1000;
  for (const char* unit : {"us", "ms"}) {
    if (value < 999.95) return absl::StrFormat("%.1f %s", value, unit);
    value /= 1000;
  }
  return value < 60 ? absl::StrFormat("%.1f s", value) : HumanSeconds(time / 1'000'000'000);
}

std::string HumanSeconds(uint64_t time) {
  const uint64_t minutes = time / 60;
  const uint64_t hours = minutes / 60;
  if (hours >= 24) return absl::StrFormat("%dd %dh", hours / 24, hours % 24);
  if (hours > 0) return absl::StrFormat("%dh %dm", hours, minutes % 60);
  if (minutes > 0) return absl::StrFormat("%dm %ds", minutes, time % 60);
  return absl::StrFormat("%ds", time);
}

std::string Percent(uint64_t part, uint64_t whole) {
  if (whole == 0) return "-";
  return absl::StrFormat("%.1f%%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace stfd::ctl
