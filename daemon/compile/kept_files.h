#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "daemon/base/digest.h"

namespace stfd {

// A folder in the state folder, with a file for each key. A file is whole or counts as absent, and
// those that were used longest ago make room. docs/compiler.md has the format. Thread-safe, and
// several processes may share the folder.
class KeptFiles {
 public:
  struct Options {
    std::filesystem::path state_folder;  // Empty to keep nothing.
    std::string owner;                   // A user or a trust domain.
    uint64_t max_bytes = 0;
  };

  // The files are in <kind>s/<owner>, and start with the line "stfd <kind> 1".
  KeptFiles(std::string_view kind, const Options& options);

  // Those who have a folder of that kind.
  static std::vector<std::string> Owners(const std::filesystem::path& state_folder,
                                         std::string_view kind);

  bool keeps_any() const { return max_bytes_ != 0; }
  // The one that was used last comes first.
  std::vector<Digest> Keys() const;
  // Nothing if it is absent, or is not exactly what Put wrote for this key.
  std::optional<std::string> Read(const Digest& key) const;
  void MarkUsed(const Digest& key) const;
  void Remove(const Digest& key) const;
  // What would take more than the whole folder may is left out.
  absl::Status Put(const Digest& key, std::string_view payload);

 private:
  std::string HeaderOf(const Digest& key, std::string_view payload) const;
  void Account(uint64_t added_bytes);

  const std::string format_line_;
  const std::filesystem::path folder_;
  const uint64_t max_bytes_;  // 0 if it is off.

  std::mutex mutex_;
  uint64_t bytes_until_count_ = 0;  // How much may be written before the folder is counted again.
};

}  // namespace stfd
