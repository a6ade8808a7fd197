#include "daemon/base/log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "daemon/base/lru_map.h"
#include "daemon/base/rate_limiter.h"
#include "daemon/base/text.h"
#include "nlohmann/json.hpp"
#include "spdlog/sinks/base_sink.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

constexpr const char* kFormatVariable = "STFD_CHILD_LOG_FORMAT";
constexpr size_t kLongestRecord = 4096;

std::string WithoutNumbers(std::string_view text) {
  std::string shape(text);
  std::erase_if(shape, absl::ascii_isdigit);
  return shape;
}

std::string OnOneLine(std::string_view text) {
  std::string line;
  for (const char c : text) {
    absl::ascii_iscntrl(c) ? absl::StrAppend(&line, "\\x", absl::Hex(c, absl::kZeroPad2))
                           : line.push_back(c);
  }
  return line;
}

// As in syslog.h.
int PriorityOfLevel(spdlog::level::level_enum level) {
  if (level >= spdlog::level::err) return 3;
  if (level == spdlog::level::warn) return 4;
  return level == spdlog::level::info ? 6 : 7;
}

class LineSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  LineSink(LogStyle style, absl::AnyInvocable<void(std::string_view)> write)
      : style_(style), write_(std::move(write)) {}

 private:
  struct Repeats {
    RateLimiter limiter = RateLimiter::ForLog();
    uint64_t left_out = 0;
  };

  void sink_it_(const spdlog::details::log_msg& record) override {
    const std::string text =
        ValidUtf8({record.payload.data(), record.payload.size()}, kLongestRecord);
    uint64_t left_out = 0;
    if (record.level >= spdlog::level::warn) {
      Repeats& repeats = RepeatsOf(WithoutNumbers(text));
      if (!repeats.limiter.Admit(Instant(record.time.time_since_epoch()))) {
        ++repeats.left_out;
        return;
      }
      left_out = std::exchange(repeats.left_out, 0);
    }
    std::string line = Format(record, text, left_out);
    if (style_.for_journal) line.insert(0, absl::StrCat("<", PriorityOfLevel(record.level), ">"));
    write_(line + "\n");
  }

  void flush_() override {}

  Repeats& RepeatsOf(const std::string& shape) {
    if (repeats_.Find(shape) == nullptr) repeats_.Put(shape, std::make_unique<Repeats>());
    return **repeats_.Find(shape);
  }

  std::string Format(const spdlog::details::log_msg& record, const std::string& text,
                     uint64_t left_out) const {
    const absl::Time time = absl::FromChrono(record.time);
    const spdlog::string_view_t name = spdlog::level::to_string_view(record.level);
    const std::string level(name.data(), name.size());
    if (style_.format == LogFormat::kJson) {
      nlohmann::ordered_json object = {
          {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone())},
          {"level", level},
          {"pid", getpid()},
          {"message", text}};
      if (left_out > 0) object["left_out"] = left_out;
      return object.dump();
    }
    std::string line = OnOneLine(text);
    if (left_out > 0) absl::StrAppend(&line, " (", left_out, " like it were left out)");
    if (style_.for_journal) return line;
    return absl::StrCat(absl::FormatTime("%Y-%m-%d %H:%M:%E3S ", time, absl::LocalTimeZone()),
                        level, ": ", line);
  }

  const LogStyle style_;
  absl::AnyInvocable<void(std::string_view)> write_;
  LruMap<std::string, std::unique_ptr<Repeats>> repeats_{256};
};

// See systemd.exec(5).
bool WritesToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         absl::StrCat(file.st_dev, ":", file.st_ino) == stream;
}

void LogToStandardError(LogFormat format) {
  const auto write = [](std::string_view line) {
    std::fwrite(line.data(), 1, line.size(), stderr);
  };
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("stfd", MakeLogSink({format, WritesToJournal()}, write)));
}

}  // namespace

std::shared_ptr<spdlog::sinks::sink> MakeLogSink(LogStyle style,
                                                 absl::AnyInvocable<void(std::string_view)> write) {
  return std::make_shared<LineSink>(style, std::move(write));
}

void StartLog(LogFormat format) {
  setenv(kFormatVariable, format == LogFormat::kJson ? "json" : "text", /*replace=*/1);
  LogToStandardError(format);
}

void ContinueLog() {
  const char* format = std::getenv(kFormatVariable);
  const bool json = format != nullptr && std::string_view(format) == "json";
  LogToStandardError(json ? LogFormat::kJson : LogFormat::kText);
}

}  // namespace stfd
