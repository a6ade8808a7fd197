// Single values, for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stfd::ctl {

// Escapes whatever could steer a terminal or forge a line. Clients choose their own names, and
// root reads them.
std::string Printable(std::string_view text);
// The same, for each of its lines.
std::string PrintableLines(std::string_view text);

std::string HumanBytes(uint64_t bytes);              // "1.5 MiB"
std::string HumanNanoseconds(uint64_t time);         // "12.3 ms"
std::string HumanSeconds(uint64_t time);             // "3h 25m"
std::string Percent(uint64_t part, uint64_t whole);  // "99.5%", or "-" of nothing.

}  // namespace stfd::ctl
