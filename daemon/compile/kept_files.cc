#include "daemon/compile/kept_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/compile/files.h"
#include "daemon/compile/scratch_folder.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

uint64_t BytesOnDisk(uint64_t size) {
  constexpr uint64_t kBlock = 4096;
  return (size + kBlock - 1) / kBlock * kBlock;
}

// The kernel's own stamps are too coarse to order uses.
void StampNow(const fs::path& file) {
  std::array<timespec, 2> times{};
  clock_gettime(CLOCK_REALTIME, times.data());
  times[1] = times[0];
  utimensat(AT_FDCWD, file.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

absl::Status MakePrivateFolder(const fs::path& folder) {
  struct stat facts{};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || stat(folder.c_str(), &facts) != 0)
    return SystemError("creating " + folder.string());
  if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid())
    return Fail(ErrorKind::kPermissionDenied, folder.string(),
                " is no folder of the daemon's user");
  if ((facts.st_mode & 077) != 0 && chmod(folder.c_str(), 0700) != 0)
    return SystemError("protecting " + folder.string());
  return absl::OkStatus();
}

struct StoredFile {
  std::pair<time_t, long> used;
  uint64_t bytes;
  fs::path path;
};

std::vector<StoredFile> ListStoredFiles(const fs::path& folder) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    struct stat facts{};
    if (lstat(entry->path().c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) continue;
    files.push_back(
        {{facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec}, BytesOnDisk(facts.st_size), entry->path()});
  }
  return files;
}

}  // namespace

KeptFiles::KeptFiles(std::string_view kind, const Options& options)
    : format_line_(absl::StrCat("stfd ", kind, " 1\n")),
      folder_(options.state_folder / absl::StrCat(kind, "s") / options.owner),
      max_bytes_(options.state_folder.empty() ? 0 : options.max_bytes) {
  if (!options.state_folder.empty()) ScratchFolder::RemoveAbandoned(folder_.parent_path());
}

std::vector<std::string> KeptFiles::Owners(const fs::path& state_folder, std::string_view kind) {
  std::vector<std::string> owners;
  if (state_folder.empty()) return owners;
  std::error_code error;
  for (fs::directory_iterator entry(state_folder / absl::StrCat(kind, "s"), error), end;
       entry != end; entry.increment(error)) {
    owners.push_back(entry->path().filename());
  }
  return owners;
}

std::vector<Digest> KeptFiles::Keys() const {
  std::vector<Digest> keys;
  if (max_bytes_ == 0) return keys;
  std::vector<StoredFile> files = ListStoredFiles(folder_);
  std::ranges::sort(files, std::greater(), &StoredFile::used);
  for (const StoredFile& file : files) {
    if (const auto key = Digest::FromHex(file.path.filename().string())) keys.push_back(*key);
  }
  return keys;
}

// The checksum covers where the entry belongs, so that it is worthless anywhere else.
std::string KeptFiles::HeaderOf(const Digest& key, std::string_view payload) const {
  return absl::StrCat(format_line_, key.With(folder_.filename().string()).With(payload).Hex(),
                      "\n");
}

std::optional<std::string> KeptFiles::Read(const Digest& key) const {
  if (max_bytes_ == 0) return std::nullopt;
  const fs::path path = folder_ / key.Hex();
  // The checksum stops no forgery, and host code runs with the daemon's rights.
  struct stat facts{};
  if (lstat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_uid != geteuid() ||
      (facts.st_mode & 022) != 0) {
    return std::nullopt;
  }
  const std::string bytes = ReadFile(path, max_bytes_);
  const size_t header_bytes = HeaderOf(key, "").size();
  if (bytes.size() < header_bytes) return std::nullopt;
  std::string payload = bytes.substr(header_bytes);
  if (!bytes.starts_with(HeaderOf(key, payload))) return std::nullopt;
  return payload;
}

void KeptFiles::MarkUsed(const Digest& key) const {
  if (max_bytes_ != 0) StampNow(folder_ / key.Hex());
}

void KeptFiles::Remove(const Digest& key) const {
  if (max_bytes_ != 0) unlink((folder_ / key.Hex()).c_str());
}

absl::Status KeptFiles::Put(const Digest& key, std::string_view payload) {
  if (max_bytes_ == 0) return absl::OkStatus();
  const std::string bytes = absl::StrCat(HeaderOf(key, payload), payload);
  if (BytesOnDisk(bytes.size()) > max_bytes_) return absl::OkStatus();

  RETURN_IF_ERROR(MakePrivateFolder(folder_.parent_path()));
  RETURN_IF_ERROR(MakePrivateFolder(folder_));
  ASSIGN_OR_RETURN(const ScratchFolder scratch, ScratchFolder::Create(folder_.parent_path()));
  const fs::path draft = scratch.path() / "entry", entry = folder_ / key.Hex();
  // Not synced: after a power cut, the checksum tells.
  if (!WriteFile(draft, bytes)) return SystemError("writing to " + folder_.string());
  StampNow(draft);
  std::error_code ignored;
  if (fs::is_directory(fs::symlink_status(entry, ignored))) fs::remove_all(entry, ignored);
  if (rename(draft.c_str(), entry.c_str()) != 0) return SystemError("creating " + entry.string());
  Account(BytesOnDisk(bytes.size()));
  return absl::OkStatus();
}

// Listing a full folder takes long, so it is done once for each sixteenth of the limit that is
// written. That also bounds what another daemon can add unseen.
void KeptFiles::Account(uint64_t added_bytes) {
  const std::scoped_lock lock(mutex_);
  if (added_bytes <= bytes_until_count_) {
    bytes_until_count_ -= added_bytes;
    return;
  }
  std::vector<StoredFile> files = ListStoredFiles(folder_);
  uint64_t total = 0;
  for (const StoredFile& file : files) total += file.bytes;
  const uint64_t slack = max_bytes_ / 16;
  if (total > max_bytes_) {
    std::ranges::sort(files, {}, &StoredFile::used);
    // The newest stays if it fits at all.
    for (size_t i = 0; total > (i + 1 < files.size() ? max_bytes_ - slack : max_bytes_); ++i) {
      unlink(files[i].path.c_str());
      total -= files[i].bytes;
    }
  }
  bytes_until_count_ = std::min(slack, max_bytes_ - total);
}

}  // namespace stfd
