#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/lru_map.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/compile/kept_files.h"
#include "daemon/front/kept_program.pb.h"

namespace stfd {

// One user's hot and pinned programs in the state folder. They are kept as source, which unlike
// compiled code is still of use after an upgrade. Thread-safe; blocks.
class ProgramArchive {
 public:
  struct Entry {
    bool pinned = false;
    Digest key;
  };

  // With `max_bytes` 0 it keeps nothing.
  explicit ProgramArchive(const KeptFiles::Options& options);

  static std::vector<uid_t> Users(const std::filesystem::path& state_folder);

  // The source of what has come lately stays in memory, until the engine says what is worth
  // keeping.
  bool keeps_any() const { return hot_.keeps_any(); }
  void NoteModule(const std::string& digest, v1::LoadModule source);
  void NoteGraph(uint64_t program, const channel::CompiledGraph& graph);
  absl::Status Keep(uint64_t program, bool pinned);
  // Makes that pinned program a hot one, or with none named, all.
  void Unpin(std::optional<uint64_t> program);

  // The pinned ones first, and then those that were used last.
  std::vector<Entry> List() const;
  std::optional<state::KeptProgram> Read(const Entry& entry) const;

 private:
  struct Source {
    std::string graph_def;
    std::vector<std::shared_ptr<const v1::LoadModule>> modules;
  };

  std::optional<std::string> Serialize(uint64_t program);

  KeptFiles hot_;
  KeptFiles pinned_;
  std::mutex mutex_;
  LruMap<std::string, std::shared_ptr<const v1::LoadModule>> modules_{8 << 20};
  LruMap<uint64_t, std::shared_ptr<const Source>> graphs_{16 << 20};
};

}  // namespace stfd
