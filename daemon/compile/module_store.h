#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daemon/base/digest.h"
#include "daemon/compile/source_unit.h"

namespace stfd {

// One trust domain's compiled code on disk, a file for each key. docs/compiler.md has the format.
// Thread-safe, and several processes may share the folder.
class ModuleStore {
 public:
  struct Options {
    std::filesystem::path state_folder;  // Empty to keep nothing.
    std::string domain;
    uint64_t max_bytes = 0;
  };

  explicit ModuleStore(const Options& options);

  // Counts as a use. Nothing if the entry is absent, or is not exactly what Put wrote for this key.
  std::optional<CompiledCode> Find(const Digest& key) const;
  void MarkUsed(const Digest& key) const;
  // Code that would take more than the whole store is left out.
  absl::Status Put(const Digest& key, const CompiledCode& code);

 private:
  std::string HeaderOf(const Digest& key, std::string_view payload) const;
  void Account(uint64_t added_bytes);

  const std::filesystem::path folder_;
  const uint64_t max_bytes_;  // 0 if it is off.

  std::mutex mutex_;
  uint64_t bytes_until_count_ = 0;  // How much may be written before the folder is counted again.
};

}  // namespace stfd
