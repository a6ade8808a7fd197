// Reads the values of flags. All throw CLI::ValidationError.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "daemon/base/clock.h"
#include "posix/quantity.h"

namespace stfd {

template <typename T>
T OrRefuse(const std::optional<T>& value, const std::string& flag, const std::string& text,
           const char* example) {
  if (value) return *value;
  throw CLI::ValidationError(flag, "cannot read \"" + text + "\"; write it like " + example);
}

enum class Zero : uint8_t { kAllowed, kRefused };

inline void AddDuration(CLI::App& app, const std::string& flag, Duration& value,
                        const std::string& help, Zero zero = Zero::kAllowed) {
  const auto set = [&value, flag, zero](const std::string& text) {
    value = Duration(OrRefuse(posix::ParseNanoseconds(text), flag, text, "2ms or 1.5h"));
    if (zero == Zero::kRefused && value == Duration::zero())
      throw CLI::ValidationError(flag, "give a time above 0");
  };
  app.add_option_function<std::string>(flag, set, help)->type_name("TIME");
}

inline void AddSize(CLI::App& app, const std::string& flag, uint64_t& value,
                    const std::string& help) {
  const auto set = [&value, flag](const std::string& text) {
    value = OrRefuse(posix::ParseBytes(text), flag, text, "512MiB or 2GB");
  };
  app.add_option_function<std::string>(flag, set, help)->type_name("SIZE");
}

// A user's or a group's number. To Linux the largest means none.
inline std::optional<id_t> ParseId(std::string_view text) {
  id_t id = 0;
  if (!absl::SimpleAtoi(text, &id) || id == static_cast<id_t>(-1)) return std::nullopt;
  return id;
}

}  // namespace stfd
