#include "daemon/front/program_archive.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"

namespace stfd {
namespace {

constexpr std::string_view kHotKind = "hot-program";
constexpr std::string_view kPinnedKind = "pinned-program";

KeptFiles::Options WithProgramBudget(KeptFiles::Options options) {
  options.max_bytes = std::min<uint64_t>(options.max_bytes, 16 << 20);
  return options;
}

}  // namespace

ProgramArchive::ProgramArchive(const KeptFiles::Options& options)
    : hot_(kHotKind, WithProgramBudget(options)),
      pinned_(kPinnedKind, WithProgramBudget(options)) {}

std::vector<uid_t> ProgramArchive::Users(const std::filesystem::path& state_folder) {
  std::set<uid_t> users;
  for (const std::string_view kind : {kHotKind, kPinnedKind}) {
    for (const std::string& owner : KeptFiles::Owners(state_folder, kind)) {
      if (uid_t uid = 0; absl::SimpleAtoi(owner, &uid)) users.insert(uid);
    }
  }
  return {users.begin(), users.end()};
}

void ProgramArchive::NoteModule(const std::string& digest, v1::LoadModule source) {
  const size_t bytes = source.SpaceUsedLong();
  const std::scoped_lock lock(mutex_);
  modules_.Put(digest, std::make_shared<const v1::LoadModule>(std::move(source)), bytes);
}

void ProgramArchive::NoteGraph(uint64_t program, const channel::CompiledGraph& graph) {
  constexpr size_t kOverheadBytes = 1024;
  if (!keeps_any()) return;
  const std::scoped_lock lock(mutex_);
  if (graphs_.Find(program) != nullptr) return;
  Source source{graph.graph_def()};
  size_t bytes = kOverheadBytes + source.graph_def.size();
  for (const std::string& digest : graph.client_modules()) {
    if (const auto* module = modules_.Find(digest))
      bytes += source.modules.emplace_back(*module)->ByteSizeLong();
  }
  graphs_.Put(program, std::make_shared<const Source>(std::move(source)), bytes);
}

std::optional<std::string> ProgramArchive::Serialize(uint64_t program) {
  std::unique_lock lock(mutex_);
  const auto* found = graphs_.Find(program);
  const std::shared_ptr<const Source> source = found != nullptr ? *found : nullptr;
  lock.unlock();
  if (source == nullptr) return hot_.Read({program});
  state::KeptProgram kept;
  kept.set_graph_def(source->graph_def);
  for (const auto& module : source->modules) *kept.add_modules() = *module;
  return kept.SerializeAsString();
}

absl::Status ProgramArchive::Keep(uint64_t program, bool pinned) {
  KeptFiles& files = pinned ? pinned_ : hot_;
  if (files.Read({program})) {
    files.MarkUsed({program});
    return absl::OkStatus();
  }
  const std::optional<std::string> payload = Serialize(program);
  return payload ? files.Put({program}, *payload) : absl::OkStatus();
}

void ProgramArchive::Unpin(std::optional<uint64_t> program) {
  for (const Digest& key : program ? std::vector{Digest{*program}} : pinned_.Keys()) {
    if (const std::optional<std::string> payload = pinned_.Read(key))
      hot_.Put(key, *payload).IgnoreError();
    pinned_.Remove(key);
  }
}

std::vector<ProgramArchive::Entry> ProgramArchive::List() const {
  constexpr size_t kMostHot = 1024;
  std::vector<Entry> entries;
  for (const Digest& key : pinned_.Keys()) entries.push_back({true, key});
  const size_t end = entries.size() + kMostHot;
  for (const Digest& key : hot_.Keys()) {
    if (entries.size() < end) entries.push_back({false, key});
  }
  return entries;
}

std::optional<state::KeptProgram> ProgramArchive::Read(const Entry& entry) const {
  const std::optional<std::string> payload = (entry.pinned ? pinned_ : hot_).Read(entry.key);
  state::KeptProgram kept;
  if (!payload || !kept.ParseFromString(*payload)) return std::nullopt;
  return kept;
}

}  // namespace stfd
