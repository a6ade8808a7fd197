#pragma once

#include <filesystem>

#include "daemon/compile/sandbox.h"
#include "posix/unique_fd.h"

namespace stfd {

// Does to files what a confined process asks for, if it may. It acts on the real path that it has
// checked, and the process can make neither links nor folders, so nothing changes in between.
// Failures set errno. A file that may not be read seems to be absent.
class FileBroker {
 public:
  explicit FileBroker(const Confinement& confinement) : confinement_(confinement) {}

  posix::UniqueFd Open(const std::filesystem::path& path, int flags) const;
  bool Remove(const std::filesystem::path& path) const;
  bool Rename(const std::filesystem::path& from, const std::filesystem::path& to) const;

 private:
  bool MayRead(const std::filesystem::path& real) const;
  // Its real path if it is directly in the scratch folder, where it need not exist. Else empty.
  std::filesystem::path InScratch(const std::filesystem::path& path) const;

  const Confinement& confinement_;
};

}  // namespace stfd
