// How the daemon's log looks. Every record is one line, whatever text clients put into it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "spdlog/sinks/sink.h"

namespace stfd {

enum class LogFormat : uint8_t { kText, kJson };

struct LogStyle {
  LogFormat format = LogFormat::kText;
  // Lines start with their priority, as "<3>", and text has no time, since the journal adds that.
  bool for_journal = false;
};

// Of warnings and errors that differ only in their numbers, it writes ten at once, and then one a
// minute, which says how many were left out.
std::shared_ptr<spdlog::sinks::sink> MakeLogSink(LogStyle style,
                                                 absl::AnyInvocable<void(std::string_view)> write);

// Logs to standard error, also in the processes that this one starts. Before there are threads.
void StartLog(LogFormat format);
// In such a process.
void ContinueLog();

}  // namespace stfd
