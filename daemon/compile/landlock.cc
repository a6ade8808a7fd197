#include "daemon/compile/landlock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>

#include "daemon/base/errors.h"
#include "posix/unique_fd.h"

namespace stfd {
namespace {

// The kernel's interface, which is newer than the headers that we build with.
constexpr long kCreateRuleset = 444, kAddRule = 445, kRestrictSelf = 446;
constexpr int kPathBeneathRule = 1;
constexpr uint64_t kMayExecute = 1 << 0, kMayWriteFile = 1 << 1, kMayReadFile = 1 << 2,
                   kMayList = 1 << 3, kMayRemoveFile = 1 << 5, kMayMakeFile = 1 << 8,
                   kAllRights = (1 << 13) - 1;
struct [[gnu::packed]] PathBeneath {
  uint64_t rights;
  int32_t fd;
};

absl::Status Grant(const posix::UniqueFd& ruleset, const std::filesystem::path& path,
                   uint64_t rights) {
  const posix::UniqueFd file(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat facts{};
  if (!file || fstat(file.get(), &facts) != 0) return absl::OkStatus();  // Nothing to read there.
  const PathBeneath rule{S_ISDIR(facts.st_mode) ? rights | kMayList : rights, file.get()};
  if (syscall(kAddRule, ruleset.get(), kPathBeneathRule, &rule, 0) != 0)
    return SystemError("adding a Landlock rule for " + path.string());
  return absl::OkStatus();
}

}  // namespace

absl::Status RestrictWithLandlock(const Confinement& confinement) {
  const posix::UniqueFd ruleset(syscall(kCreateRuleset, &kAllRights, sizeof(kAllRights), 0));
  if (!ruleset) return SystemError("creating a Landlock ruleset");
  for (const std::filesystem::path& path : confinement.readable)
    RETURN_IF_ERROR(Grant(ruleset, path, kMayReadFile | kMayExecute));
  RETURN_IF_ERROR(Grant(ruleset, "/dev/null", kMayReadFile | kMayWriteFile));
  RETURN_IF_ERROR(Grant(ruleset, confinement.scratch,
                        kMayReadFile | kMayWriteFile | kMayMakeFile | kMayRemoveFile));
  if (syscall(kRestrictSelf, ruleset.get(), 0) != 0) return SystemError("enforcing Landlock");
  return absl::OkStatus();
}

}  // namespace stfd
