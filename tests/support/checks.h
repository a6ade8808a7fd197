#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "stfd/error.h"

namespace stfd::test {

// How long to wait for what must happen. Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience(20);
// How long to watch for what must not happen.
inline constexpr std::chrono::milliseconds kGlance(30);

struct Refusal {
  ErrorCode code = ErrorCode::kInvalidArgument;
  std::optional<uint32_t> task = std::nullopt;  // Not checked if empty.
  std::string text = {};                        // A part of the message.
};

// Whether `action` throws such an error.
testing::AssertionResult Refused(const Refusal& expected, const std::function<void()>& action);

// What `action` throws. Throws std::logic_error if it succeeds.
Error ErrorOf(const std::function<void()>& action);

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Whether `action` is refused for being one over `limit`, and says so.
testing::AssertionResult OneOver(uint64_t limit, const std::function<void()>& action);

// Whether `condition` comes true within kPatience.
bool Eventually(const std::function<bool()>& condition);

}  // namespace stfd::test
