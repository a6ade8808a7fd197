#include "daemon/engine/long_launches.h"

#include <algorithm>
#include <string_view>

#include "absl/time/time.h"
#include "daemon/base/errors.h"
#include "daemon/engine/client.h"
#include "daemon/engine/execution.h"

namespace stfd {
namespace {

template <size_t Size>
void CopyPadded(std::string_view text, std::array<char, Size>& to) {
  to.fill(0);
  text.copy(to.data(), Size);
}

}  // namespace

void StartClockOfFollower(Lane& lane, Instant now) {
  const Command& first = *lane.launches.front();
  if (first.clock == nullptr && first.entry->stage == journal::Stage::kStarted)
    StartClock(*lane.noted, first, now);
}

void WatchLongLaunch(Lane& lane, Instant now) {
  constexpr Duration kLasting = std::chrono::milliseconds(4);
  journal::Lane& noted = *lane.noted;
  const int64_t began = noted.began.load(std::memory_order_acquire);
  if (began == 0) return StartClockOfFollower(lane, now);
  const Duration running = now - journal::InstantOf(began);
  Command& command = *lane.launches.front();
  if (running >= command.deadline && command.launch_status &&
      !command.graph->plan().loops.empty()) {
    command.late = true;
    command.launch_status->Cancel();
  }
  if (running < kLasting || noted.named == began) return;
  std::string_view file = command.call_site->file;
  file.remove_prefix(file.size() - std::min(file.size(), noted.file.size()));
  CopyPadded(file, noted.file);
  CopyPadded(command.graph->labels->graph(), noted.graph);
  noted.line = command.call_site->line;
  noted.named.store(began, std::memory_order_release);
}

bool CutDeadline(Command& command, Instant now) {
  journal::Lane& noted = *command.lane->noted;
  const int64_t began = noted.began.load(std::memory_order_acquire);
  const bool runs = began != 0 && command.lane->launches.front() == &command;
  if (!runs && !command.mark) return false;
  command.deadline = std::max(runs ? now - journal::InstantOf(began) : Duration(), Duration(1));
  if (runs) noted.deadline_ns.store(command.deadline.count(), std::memory_order_release);
  return true;
}

absl::Status MissedDeadline(Duration deadline) {
  return Fail(ErrorKind::kDeadlineExceeded, "the launch ran past its deadline of ",
              absl::FormatDuration(absl::FromChrono(deadline)),
              ", and its loops were ended; what it was to write is undefined");
}

}  // namespace stfd
