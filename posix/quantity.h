// Sizes and times as people type them, for the daemon's flags and for stfctl.
#pragma once

#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <system_error>

namespace stfd::posix {

using Units = std::map<std::string, double>;  // By their names in lower case.

// A number with a unit, such as "1.5 GiB", from 0 to 10^18. CLI11's own takes no fractions, or
// rounds to six digits.
inline std::optional<uint64_t> ParseQuantity(const std::string& text, const Units& units) {
  constexpr double kLargest = 1e18;
  constexpr const char* kSpaces = " \t\n\v\f\r";
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string name(rest, text.data() + text.size());
  name.erase(0, name.find_first_not_of(kSpaces));
  name.erase(name.find_last_not_of(kSpaces) + 1);
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto unit = units.find(name);
  if (error != std::errc() || unit == units.end() ||
      !(number >= 0 && number * unit->second <= kLargest)) {
    return std::nullopt;
  }
  // Half a byte, say, was meant as a share or as gigabytes.
  if (unit->second == 1 && number != std::floor(number)) return std::nullopt;
  return static_cast<uint64_t>(number * unit->second);
}

inline std::optional<uint64_t> ParseBytes(const std::string& text) {
  static const Units kBytes = {{"", 1},         {"b", 1},       {"kb", 1e3},     {"mb", 1e6},
                               {"gb", 1e9},     {"tb", 1e12},   {"k", 0x1p10},   {"m", 0x1p20},
                               {"g", 0x1p30},   {"t", 0x1p40},  {"kib", 0x1p10}, {"mib", 0x1p20},
                               {"gib", 0x1p30}, {"tib", 0x1p40}};
  return ParseQuantity(text, kBytes);
}

inline std::optional<uint64_t> ParseNanoseconds(const std::string& text) {
  static const Units kNanoseconds = {{"us", 1e3}, {"ms", 1e6},   {"s", 1e9},
                                     {"", 1e9},   {"min", 60e9}, {"h", 3600e9}};
  return ParseQuantity(text, kNanoseconds);
}

}  // namespace stfd::posix
