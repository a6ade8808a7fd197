#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stfd::posix {

// The letters to add, drop or change, but not counting their case.
inline size_t EditDistance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t changed = diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// What was most likely meant. `known` is not empty.
inline std::string Nearest(std::string_view word, const std::vector<std::string>& known) {
  constexpr size_t kLongest = 64;
  word = word.substr(0, kLongest);
  return std::ranges::min(known, {}, [&](const std::string& other) {
    const size_t distance = EditDistance(word, other);
    // A word that is only cut short is as near as one with two slips.
    return std::pair(other.starts_with(word) ? std::min<size_t>(distance, 2) : distance, distance);
  });
}

}  // namespace stfd::posix
