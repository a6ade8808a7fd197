#pragma once

#include <cstdint>
#include <mutex>
#include <set>

#include "absl/strings/str_split.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/channel/wire.h"
#include "daemon/compile/kept_files.h"
#include "spdlog/spdlog.h"

namespace stfd {

// The entries that operators have pinned in one trust domain. Its file has an id on each line.
// Thread-safe; blocks.
class StandingPins {
 public:
  StandingPins(const std::filesystem::path& state_folder, const std::string& domain)
      : file_("pin", {state_folder, domain, 1 << 20}) {
    const std::string text = file_.Read({}).value_or("");
    for (const std::string_view id : absl::StrSplit(text, '\n')) {
      if (const absl::StatusOr<uint64_t> hash = DecodeEntryId(id); hash.ok()) pins_.insert(*hash);
    }
  }

  // These two say whether they changed anything.
  bool Set(uint64_t hash, bool pinned) {
    const std::scoped_lock lock(mutex_);
    return SaveIf(pinned ? pins_.insert(hash).second : pins_.erase(hash) > 0);
  }
  bool Clear() {
    const std::scoped_lock lock(mutex_);
    return SaveIf(!std::exchange(pins_, {}).empty());
  }

  channel::ToEngine Message() {
    channel::ToEngine message;
    const std::scoped_lock lock(mutex_);
    message.mutable_pins()->mutable_entries()->Assign(pins_.begin(), pins_.end());
    return message;
  }

 private:
  bool SaveIf(bool changed) {
    if (!changed) return false;
    std::string text;
    for (const uint64_t hash : pins_) text += EntryId(hash) + "\n";
    if (const absl::Status saved = file_.Put({}, text); !saved.ok())
      spdlog::warn("pins are not kept: {}", saved.message());
    return true;
  }

  std::mutex mutex_;
  KeptFiles file_;
  std::set<uint64_t> pins_;
};

}  // namespace stfd
