#pragma once

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "posix/unique_fd.h"

namespace stfd {

// A private folder that goes with this object. It is locked meanwhile, which tells it from one that
// a killed daemon has left.
class ScratchFolder {
 public:
  static absl::StatusOr<ScratchFolder> Create(const std::filesystem::path& parent);
  static void RemoveAbandoned(const std::filesystem::path& parent);

  ScratchFolder(ScratchFolder&&) = default;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  ScratchFolder(std::filesystem::path path, posix::UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  posix::UniqueFd lock_;
};

}  // namespace stfd
