#include "daemon/compile/file_broker.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>

#include "daemon/compile/files.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

// Empty if there is no such file. Unlike realpath(3), it takes no call for each folder on the way.
fs::path RealPathOf(const fs::path& path) {
  const posix::UniqueFd file(open(path.c_str(), O_PATH | O_CLOEXEC));
  std::error_code ignored;
  return file ? fs::read_symlink("/proc/self/fd/" + std::to_string(file.get()), ignored) : "";
}

bool RefuseWith(int error) {
  errno = error;
  return false;
}

}  // namespace

bool FileBroker::MayRead(const fs::path& real) const {
  const auto holds = [&real](const fs::path& folder) { return LiesIn(real, folder); };
  return holds(confinement_.scratch) || std::ranges::any_of(confinement_.readable, holds);
}

fs::path FileBroker::InScratch(const fs::path& path) const {
  const fs::path name = path.filename();
  if (name.empty() || name == "." || name == "..") return {};
  if (RealPathOf(fs::path(path).replace_filename(".")) != confinement_.scratch) return {};
  return confinement_.scratch / name;
}

posix::UniqueFd FileBroker::Open(const fs::path& path, int flags) const {
  flags &= O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK | O_DIRECTORY;
  const bool writes = (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY;
  fs::path real = RealPathOf(path);
  if (real != "/dev/null") {
    if (writes) real = InScratch(real.empty() ? path : real);
    if (!MayRead(real)) {
      errno = writes ? EACCES : ENOENT;
      return {};
    }
  }
  return posix::UniqueFd(open(real.c_str(), flags | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0600));
}

bool FileBroker::Remove(const fs::path& path) const {
  const fs::path real = InScratch(path);
  return real.empty() ? RefuseWith(EACCES) : unlink(real.c_str()) == 0;
}

bool FileBroker::Rename(const fs::path& from, const fs::path& to) const {
  const fs::path real_from = InScratch(from), real_to = InScratch(to);
  if (real_from.empty() || real_to.empty()) return RefuseWith(EACCES);
  return std::rename(real_from.c_str(), real_to.c_str()) == 0;
}

}  // namespace stfd
