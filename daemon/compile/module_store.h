#pragma once

#include <optional>

#include "daemon/compile/kept_files.h"
#include "daemon/compile/source_unit.h"

namespace stfd {

// One trust domain's compiled code on disk. Thread-safe.
class ModuleStore {
 public:
  using Options = KeptFiles::Options;

  explicit ModuleStore(const Options& options) : files_("module", options) {}

  // Counts as a use. Nothing if the entry is absent, or is not exactly what Put wrote for this key.
  std::optional<CompiledCode> Find(const Digest& key) const;
  void MarkUsed(const Digest& key) const { files_.MarkUsed(key); }
  // Code that would take more than the whole store is left out.
  absl::Status Put(const Digest& key, const CompiledCode& code);

 private:
  KeptFiles files_;
};

}  // namespace stfd
