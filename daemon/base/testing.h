// Matchers for tests of code that returns absl::Status.
#pragma once

#include <string>
#include <utility>

#include "absl/log/check.h"
#include "daemon/base/errors.h"
#include "gmock/gmock.h"

namespace stfd {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(FailsWith, kind, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "whose message is: " << status.message();
  return !status.ok() && KindOf(status) == kind && status.message().find(text) != std::string::npos;
}

inline auto IsInvalid(const char* text) { return FailsWith(ErrorKind::kInvalidArgument, text); }

template <typename T>
T ValueOrDie(absl::StatusOr<T> result) {
  CHECK_OK(result.status());
  return *std::move(result);
}

}  // namespace stfd
