#include "daemon/base/errors.h"

#include <cerrno>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace stfd {
namespace {

constexpr std::string_view kKindKey = "stfd/kind";

std::string KeyOf(Detail detail) { return absl::StrCat("stfd/", static_cast<int>(detail)); }

}  // namespace

absl::Status MakeError(ErrorKind kind, std::string_view message) {
  absl::Status error(absl::StatusCode::kUnknown, message);
  error.SetPayload(kKindKey, absl::Cord(std::string(1, static_cast<char>(kind))));
  return error;
}

ErrorKind KindOf(const absl::Status& error) {
  const auto kind = error.GetPayload(kKindKey);
  return kind ? static_cast<ErrorKind>((*kind)[0]) : ErrorKind::kInternal;
}

absl::Status WithDetail(absl::Status error, Detail detail, std::string_view value) {
  error.SetPayload(KeyOf(detail), absl::Cord(value));
  return error;
}

std::optional<std::string> DetailOf(const absl::Status& error, Detail detail) {
  const auto value = error.GetPayload(KeyOf(detail));
  return value ? std::optional(std::string(*value)) : std::nullopt;
}

std::optional<uint64_t> NumberOf(const absl::Status& error, Detail detail) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(DetailOf(error, detail).value_or(""), &number)) return std::nullopt;
  return number;
}

absl::Status SystemError(std::string_view what) {
  const int number = errno;
  return Fail(number == ENOMEM ? ErrorKind::kOutOfMemory : ErrorKind::kInternal, what, ": ",
              std::generic_category().message(number));
}

absl::Status CompileError(std::string_view message, std::string_view log) {
  return WithDetail(MakeError(ErrorKind::kCompileFailed, message), Detail::kCompileLog, log);
}

absl::Status LimitError(std::string_view what, uint64_t size, uint64_t limit) {
  absl::Status error =
      Fail(ErrorKind::kLimitExceeded, "too many ", what, ": ", size, ", and the limit is ", limit);
  error = WithDetail(std::move(error), Detail::kLimitWhat, what);
  error = WithDetail(std::move(error), Detail::kLimitSize, absl::StrCat(size));
  return WithDetail(std::move(error), Detail::kLimit, absl::StrCat(limit));
}

absl::Status InContext(std::string_view context, const absl::Status& error) {
  if (error.ok()) return error;
  absl::Status result(error.code(), absl::StrCat(context, ": ", error.message()));
  error.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

absl::Status InTask(uint32_t task, absl::Status error) {
  return WithDetail(std::move(error), Detail::kTask, absl::StrCat(task));
}

}  // namespace stfd
