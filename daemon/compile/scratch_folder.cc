#include "daemon/compile/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <string_view>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchPrefix = "stfd-compile-";

posix::UniqueFd OpenFolder(const fs::path& path) {
  return posix::UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

}  // namespace

absl::StatusOr<ScratchFolder> ScratchFolder::Create(const fs::path& parent) {
  // Another daemon may take the folder for abandoned before it is locked.
  for (int attempt = 0; attempt < 8; ++attempt) {
    std::string name = parent / absl::StrCat(kScratchPrefix, "XXXXXX");
    if (mkdtemp(name.data()) == nullptr) break;
    posix::UniqueFd lock = OpenFolder(name);
    // On a file system without locks, nobody can remove it either.
    if (lock && (flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
        access(name.c_str(), F_OK) == 0) {
      return ScratchFolder(name, std::move(lock));
    }
    const int cause = errno;
    rmdir(name.c_str());
    errno = cause;
  }
  return SystemError("creating a folder in " + parent.string());
}

void ScratchFolder::RemoveAbandoned(const fs::path& parent) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kScratchPrefix)) continue;
    const posix::UniqueFd lock = OpenFolder(entry->path());
    if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry->path(), ignored);
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (lock_) fs::remove_all(path_, ignored);
}

}  // namespace stfd
