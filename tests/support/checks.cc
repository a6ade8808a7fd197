#include "tests/support/checks.h"

#include <stdexcept>
#include <thread>

namespace stfd::test {
namespace {

std::string Describe(ErrorCode code, std::optional<uint32_t> task, const std::string& text) {
  return "code " + std::to_string(static_cast<int>(code)) +
         (task ? " in task " + std::to_string(*task) : "") + " with \"" + text + "\"";
}

}  // namespace

testing::AssertionResult Refused(const Refusal& expected, const std::function<void()>& action) {
  std::string got = "no error";
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == expected.code &&
        (!expected.task || error.details().task == expected.task) &&
        Contains(error.what(), expected.text)) {
      return testing::AssertionSuccess();
    }
    got = Describe(error.code(), error.details().task, error.what());
  }
  return testing::AssertionFailure()
         << "expected " << Describe(expected.code, expected.task, expected.text) << ", but got "
         << got;
}

Error ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("it was not refused");
}

testing::AssertionResult OneOver(uint64_t limit, const std::function<void()>& action) {
  const Error error = ErrorOf(action);
  const Error::Limit figures = error.details().limit.value_or(Error::Limit());
  if (error.code() == ErrorCode::kLimitExceeded && figures.size == limit + 1 &&
      figures.limit == limit) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << Describe(error.code(), error.details().task, error.what())
                                     << ": " << figures.size << " of " << figures.limit;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace stfd::test
